package mysql

import (
	"sync"
	"testing"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source/sourcetest"
)

func TestEachPollingMeetsTheContract(t *testing.T) {
	t.Parallel()
	byColumn := rules.Capture{Method: rules.Column, Column: "at"}
	for name, c := range map[string]struct {
		capture rules.Capture
		column  string
	}{
		"comparison": {byComparison, ""},
		"datetime":   {byColumn, ", at datetime DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP"},
		"timestamp":  {byColumn, ", at timestamp(6) DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6), KEY (at)"},
	} {
		for _, flavor := range testenv.MySQLFlavors {
			t.Run(name+"/"+flavor, func(t *testing.T) {
				t.Parallel()
				sourcetest.RunPoller(t, func(t *testing.T) sourcetest.PolledDriver {
					on := testenv.NewMySQL(t, flavor)
					s := connect(t, on, on.URL)
					s.exec("CREATE TABLE A (id int PRIMARY KEY, v int" + c.column + ")")
					return sourcetest.PolledDriver{Driver: sourcetest.Driver{Source: s.source(), Commit: s.commit}, Capture: c.capture}
				})
			})
		}
	}
}

// The parts take turns, since one purges the server's log.
func TestTheBinlogMeetsTheContract(t *testing.T) {
	t.Parallel()
	for _, flavor := range testenv.MySQLFlavors {
		t.Run(flavor, func(t *testing.T) {
			t.Parallel()
			own := testenv.StartMySQL(t, flavor)
			var turn sync.Mutex
			sourcetest.Run(t, func(t *testing.T) sourcetest.Driver {
				turn.Lock()
				t.Cleanup(turn.Unlock)
				on := own.NewDatabase(t)
				s := connect(t, on, on.URL)
				s.exec("CREATE TABLE A (id int PRIMARY KEY, v int)", "CREATE TABLE B (id int PRIMARY KEY, v int)")
				return sourcetest.Driver{Source: s.source(), Commit: s.commit, Expire: func(string) { on.PurgeBinlog(t) }, SharedLog: true}
			})
		})
	}
}
