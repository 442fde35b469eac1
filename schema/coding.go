package schema

import "sync"

// coding is what a field's values may be, and how they travel. The columns of one declaration share it, so that thousands of
// tables take little memory.
type coding struct {
	form
	domain domain
	wire   wire
	engine Engine
}

// declaration is all that decides a coding. Its column has only the fields that do.
type declaration struct {
	column Column
	inKey  bool
	mode   Mode
	engine Engine
}

// codings holds a *coding for each declaration so far.
var codings sync.Map

func codingOf(column Column, inKey bool, mode Mode, engine Engine) *coding {
	d := declaration{Column{Type: column.Type, SourceType: column.SourceType, Redaction: column.Redaction}, inKey, mode, engine}
	shared, known := codings.Load(d)
	if !known {
		shared, _ = codings.LoadOrStore(d, d.coding())
	}
	return shared.(*coding)
}

func (d declaration) coding() *coding {
	f := formOf(d.column.Type, d.mode)
	if d.engine == MySQL {
		f = mysqlFormOf(d.column, d.inKey, d.mode)
	}
	return &coding{form: f, domain: d.column.Type.domain(), wire: wires[f.avro.Type], engine: d.engine}
}
