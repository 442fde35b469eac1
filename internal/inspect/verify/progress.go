package verify

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/mattn/go-isatty"

	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/schema"
)

const (
	redrawInterval = 100 * time.Millisecond
	eraseLine      = "\r\x1b[K"
	// The bar's line stays within 80 columns, since a line that wraps cannot be redrawn.
	barCells     = 20
	barNameRunes = 24
)

// progress says how far the comparison of one table is.
type progress struct {
	table schema.TableName
	began time.Time
	// done counts the rows read on both sides, towards an estimated total.
	done, total, wrong int64
	awaitsCapture      bool
}

func (p progress) line(elapsed time.Duration) string {
	name := []rune(inspect.Plain(p.table.String()))
	if len(name) > barNameRunes {
		name = append([]rune("…"), name[len(name)-barNameRunes+1:]...)
	}
	share := float64(p.done) / float64(max(p.total, p.done, 1))
	filled := int(share * barCells)
	line := fmt.Sprintf("%s [%s%s] %3.0f%%", string(name), strings.Repeat("#", filled), strings.Repeat("-", barCells-filled), 100*share)
	switch {
	case p.awaitsCapture:
		return line + "  waiting for capture"
	case p.done > 0 && elapsed >= time.Second:
		line += fmt.Sprintf("  %s left", time.Duration(float64(elapsed)*(1-share)/share).Round(time.Second))
	}
	if p.wrong > 0 {
		line += fmt.Sprintf("  %d wrong", p.wrong)
	}
	return line
}

// progressBar keeps one line of a terminal up to date. Elsewhere it writes nothing.
type progressBar struct {
	out        io.Writer
	onTerminal bool
	drawn      time.Time
}

func newProgressBar(out io.Writer) *progressBar {
	file, isFile := out.(*os.File)
	return &progressBar{out: out, onTerminal: isFile && isatty.IsTerminal(file.Fd())}
}

func (b *progressBar) show(p progress) {
	if b.onTerminal && (p.awaitsCapture || time.Since(b.drawn) >= redrawInterval) {
		fmt.Fprint(b.out, eraseLine+p.line(time.Since(p.began)))
		b.drawn = time.Now()
	}
}

// clear makes room for other output.
func (b *progressBar) clear() {
	if !b.drawn.IsZero() {
		fmt.Fprint(b.out, eraseLine)
	}
	b.drawn = time.Time{}
}

// showWait tells of a wait for capture that is long enough to notice.
func (r *run) showWait(p progress) {
	p.awaitsCapture = true
	r.bar.show(p)
	if !r.bar.onTerminal {
		r.config.Logger.Info("waiting for capture to reach the present", "table", p.table, "at_most", r.config.Wait)
	}
}
