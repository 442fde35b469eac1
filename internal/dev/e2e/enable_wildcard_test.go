package e2e

import (
	"testing"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
)

func TestEnableWithAWildcardEnablesWhatItCanAndListsTheRest(t *testing.T) {
	t.Parallel()
	p, servers := newEmbedded(t, testenv.SQLite(t))
	p.exec("CREATE TABLE dbo.A (id int PRIMARY KEY)", "CREATE TABLE dbo.Heap (id int)", "CREATE TABLE dbo.T (id int PRIMARY KEY)", "INSERT dbo.T VALUES (1)")

	p.run(3, "enable", "dbo.*", "dbo.Heap").expectNoOutput("done:").expectMessage("dbo.Heap")
	p.run(3, "enable", "dbo.H*").expectNoOutput("done:").expectMessage("could not enable dbo.Heap")
	p.run(3, "enable", "dbo.*", "--print").expectOutput("-- left out: dbo.Heap", "dbo_A", "dbo_T").expectNoOutput("dbo_Heap", "[Heap]")

	const refusedByTheServer = 22836
	servers.SQLServer.FailNext("sp_cdc_enable_table", refusedByTheServer)
	p.run(3, "enable", "dbo.*").expectOutput("done: enable CDC on dbo.T").expectMessage("could not enable dbo.Heap, dbo.A", "key", "22836")
	p.sync()
	p.expect("T", "1")
}
