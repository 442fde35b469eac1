package engine

import (
	"strconv"

	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// Edition is what a server calls itself.
type Edition struct {
	name             string
	engine           int
	hasCDC, hasAgent bool
}

// The editions. A server starts as Developer.
var (
	Developer = &Edition{"Developer Edition (64-bit)", 3, true, true}
	Azure     = &Edition{"SQL Azure", 5, true, true}
	Web       = &Edition{"Web Edition (64-bit)", 2, false, true}
	Express   = &Edition{"Express Edition (64-bit)", 4, false, false}
)

// SetEdition leaves alone any database that has CDC already.
func (s *Server) SetEdition(edition *Edition) { s.edition.Store(edition) }

func (s *Session) serverProperty(args []value.Value) value.Value {
	edition := s.server.edition.Load()
	return textOrNull(map[string]string{
		"servername": ServerName, "edition": edition.name, "engineedition": strconv.Itoa(edition.engine),
	}[fold(args[0].S)])
}

func (s *Session) requireCDCEdition() {
	if edition := s.server.edition.Load(); !edition.hasCDC {
		value.Raise(22988, "This instance of SQL Server is the %s. Change data capture is only available in the Enterprise, "+
			"Developer, Enterprise Evaluation, and Standard editions.", edition.name)
	}
}

var servicesView = wholeView("servicename nvarchar(256), status int", func(s *Session, out *table) {
	const stopped, running = 1, 4
	out.put(text("SQL Server (MSSQLSERVER)"), number(running))
	out.put(text("SQL Server Agent (MSSQLSERVER)"), number(either(s.server.edition.Load().hasAgent, running, stopped)))
}).needing(viewServerState)
