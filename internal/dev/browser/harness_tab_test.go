package browser

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 60 * time.Second

// The widths of a laptop and of a small phone.
const wide, narrow = 1280, 360

// chromium is the one browser that the tests share, each in a window of its own.
var chromium struct {
	start sync.Once
	ctx   context.Context
	stop  func()
	err   error
}

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "5") // the tests mostly wait; the command line, parsed later, still wins
	m.Run()
	if chromium.stop != nil {
		chromium.stop()
	}
}

func startChromium(path string) {
	// The allocator turns the browser's sandbox off only for root, which cannot use it.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.StartTimeout(patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true))
	allocator, free := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator)
	chromium.ctx, chromium.err = ctx, chromedp.Do(ctx)
	chromium.stop = func() {
		cancel()
		free()
	}
}

// tab is an open page. Its methods fail the test on any error.
type tab struct {
	t   *testing.T
	ctx context.Context
}

// open fails the test, at its end, if a script has thrown or the page has broken its content policy.
func open(t *testing.T, url string) *tab {
	t.Helper()
	path := testenv.Chromium(t)
	chromium.start.Do(func() { startChromium(path) })
	if chromium.err != nil {
		t.Fatalf("start %s: %v", path, chromium.err)
	}
	ctx, cancel := chromedp.NewContext(chromium.ctx, chromedp.WithNewWindow(true))
	messages := chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.Source != "network" { // some tests make requests fail
				t.Errorf("the browser says: %s", message)
			}
		}
	})
	t.Cleanup(func() {
		cancel()
		listening.Wait()
	})
	b := &tab{t, ctx}
	// Each window acts as the focused one, though the tests run side by side.
	_, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	b.must(err)
	b.do(chromedp.EmulateViewport(wide, 720), chromedp.Navigate(url))
	return b
}

func (b *tab) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	b.must(chromedp.Do(ctx, steps...))
}

// text evaluates a script that gives a string.
func (b *tab) text(script string) string {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	text, err := chromedp.Run(ctx, chromedp.Evaluate[string](script, chromedp.EvalAwaitPromise))
	b.must(err)
	return text
}

// await waits until a script's text, with its white space collapsed, satisfies ok.
func (b *tab) await(script, wanted string, ok func(text string) bool) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		text := strings.Join(strings.Fields(b.text(script)), " ")
		if ok(text) {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("%s\ngives %q\nwant %s\nThe page says:\n%s", script, text, wanted, b.text("document.body.innerText"))
		}
	}
}

func (b *tab) expectValue(script, want string) {
	b.t.Helper()
	b.await("String("+script+")", want, func(text string) bool { return text == want })
}

// expect waits until the visible elements that a selector finds show the texts, in that order.
func (b *tab) expect(selector string, texts ...string) {
	b.t.Helper()
	script := fmt.Sprintf("[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText).join(' ')", selector)
	b.await(script, fmt.Sprintf("%q", texts), func(rest string) (found bool) {
		for _, text := range texts {
			if _, rest, found = strings.Cut(rest, text); !found {
				break
			}
		}
		return found
	})
}

func (b *tab) expectCount(selector string, want int) {
	b.t.Helper()
	b.expectValue(fmt.Sprintf("document.querySelectorAll(%q).length", selector), fmt.Sprint(want))
}

// press types keys, into the element that a selector finds unless it is empty.
func (b *tab) press(selector, keys string) {
	b.t.Helper()
	if selector != "" {
		b.expectValue(fmt.Sprintf("(e => (e?.focus(), e === document.activeElement))(document.querySelector(%q))", selector), "true")
	}
	b.do(chromedp.KeyEvent(keys))
}

// look checks that the page fits each width, and saves pictures of it if they are asked for.
func (b *tab) look(name string) {
	b.t.Helper()
	for _, width := range []int64{narrow, wide} {
		b.do(chromedp.EmulateViewport(width, 720))
		b.expectValue("innerWidth", fmt.Sprint(width))
		b.expectValue("document.documentElement.scrollWidth <= innerWidth", "true")
		if folder := os.Getenv("LSNFLOW_TEST_SCREENSHOTS"); folder != "" {
			for _, scheme := range []string{"dark", "light"} {
				b.useScheme(scheme)
				picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
				b.must(err)
				b.must(os.WriteFile(filepath.Join(folder, fmt.Sprintf("%s-%d-%s.png", name, width, scheme)), picture, 0o600))
			}
		}
	}
}

func (b *tab) useScheme(scheme string) {
	b.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
	b.must(err)
}

// keyDown sends a key as a keyboard does. press sends a key's character apart, so that no script can hold it back.
func (b *tab) keyDown(key input.DispatchKeyEventParams) {
	b.t.Helper()
	key.Type = "keyDown"
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, key)
	b.must(err)
}
