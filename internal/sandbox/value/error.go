package value

import "fmt"

// Error is a failure with SQL Server's number for it.
type Error struct {
	Number  int
	Message string
	Line    int // in the batch, from 1, or zero while it is unknown
}

func (e *Error) Error() string { return fmt.Sprintf("%s (%d)", e.Message, e.Number) }

// Unsupported is the number for valid T-SQL that the stand-in does not model. SQL Server has no such error, so no client forgives it.
const Unsupported = 60000

// Refuse raises Unsupported for the construct that it names.
func Refuse(format string, args ...any) {
	Raise(Unsupported, "The stand-in cannot run "+format+".", args...)
}

// Raise abandons the current statement. Errors unwind the parser and compiled
// expressions as panics, which Catch turns back into values.
func Raise(number int, format string, args ...any) {
	panic(&Error{Number: number, Message: fmt.Sprintf(format, args...)})
}

// Catch runs step and returns what it raised, if anything.
func Catch(step func()) (raised *Error) {
	defer func() {
		if cause := recover(); cause != nil {
			var ok bool
			if raised, ok = cause.(*Error); !ok {
				panic(cause)
			}
		}
	}()
	step()
	return nil
}
