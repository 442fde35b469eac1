package browser

import (
	"testing"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
)

func TestAPipelineFromTheBinlog(t *testing.T) {
	t.Parallel()
	testenv.OnEachMySQL(t, func(t *testing.T, from testenv.MySQL) {
		p := newPipelineFrom(t, from.URL)
		_, err := from.DB.Exec("CREATE TABLE T (id int PRIMARY KEY); INSERT T VALUES (1)")
		p.must(err)
		var retention int
		p.must(from.DB.QueryRow("SELECT @@binlog_expire_logs_seconds").Scan(&retention))
		p.startWorkers()
		b := open(t, p.serve())
		b.expect("#verdict", "Healthy")
		b.expect("#tables tbody", from.Name+".T binlog mirror streaming")
		b.expect("#cleanup", map[bool]string{false: "keeps changes for", true: "removes no change by age"}[retention == 0])
		b.expectValue(`String(/CDC|SQL Server/.test(document.body.innerText))`, "false")
	})
}
