package browser

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp/kb"

	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

func TestATableWhoseNameIsMarkup(t *testing.T) {
	t.Parallel()
	const name, column, key = "<b id=x>`Q&A`#100%+'s</b>", "<i id=x>", "<u id=x>"
	long := strings.Repeat("Long", 14)
	p := newPipeline(t)
	p.set("SKIP_LOAD=dbo.*") // which leaves each table unproven, with a remedy that names it
	p.create(name, "["+column+"] varchar(200) PRIMARY KEY", "'a'")
	p.create(long, long+" int PRIMARY KEY", "1")
	p.startWorkers()
	p.exec(fmt.Sprintf("INSERT dbo.[%s] VALUES ('%s'), ('%s')", name, key, long))
	b := open(t, p.serve())
	shown := "dbo.[" + name + "]"
	b.expect("#tables tbody", shown)
	b.expect("#problems", "Not proved equal", shown)
	b.expectCount("#x", 0)
	b.look("markup")

	b.press("#tables tbody a[href*='%3Cb']", kb.Enter)
	b.expect("#table", shown, column+" key", "insert "+key)
	b.expectCount("#x", 0)
	b.look("markup-table")

	b.press("#table .command", kb.Enter)
	b.expect("#toast", "Copied")
	b.press("", kb.Escape)
	b.press("#search", "")
	b.keyDown(input.DispatchKeyEventParams{Commands: []string{"paste"}})
	b.expectValue("document.querySelector('#search').value", "lsnflow verify 'dbo.[<b id=x>`Q&A`#100%+'\\''s</b>]'")
}

func TestTwoThousandTablesAreSearchedSortedAndPagedByKeyboard(t *testing.T) {
	t.Parallel()
	p := newPipeline(t)
	p.alterSurveys(func(seen *inspect.Survey) {
		for i := range 2000 {
			table := &inspect.Table{Name: schema.TableName{Schema: "dbo", Name: fmt.Sprint("T", i+1)}, Method: rules.CDC}
			if i%100 == 99 {
				table.Method = rules.Compare
			}
			seen.Tables = append(seen.Tables, table)
		}
	})
	b := open(t, p.serve())
	b.expect("#count, #tables", "2,000", "dbo.T1 ", "dbo.T2 ", "dbo.T10 ", "Page 1 of 40")
	b.expectCount("#tables tbody tr", 50)
	b.press(".pager button:last-child", kb.Enter+kb.Enter)
	b.expect("#tables", "dbo.T101 ", "Page 3 of 40")

	b.press("[data-sort=Table]", kb.Enter)
	b.expect("#tables", "dbo.T2000 ", "dbo.T1999 ", "Page 1 of 40")
	b.expect("[aria-sort=descending]", "Table")
	b.keyDown(input.DispatchKeyEventParams{Key: "/", Text: "/"})
	b.press("", "COMPARE t19")
	b.expect("#count, #tables tbody", "1 of 2,000", "dbo.T1900 compare")
	b.press("", "x")
	b.expect("#tables", "No table matches")
}
