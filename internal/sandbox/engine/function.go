package engine

import (
	"strings"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// function is a built-in of fixed types that gives NULL for any NULL argument.
type function struct {
	result   value.Type
	params   []value.Type
	optional int
	call     func(s *Session, args []value.Value) value.Value
}

func takes(params ...value.Type) []value.Type { return params }

func clockFunction(kind value.Kind, utc bool) function {
	return function{result: value.Of(kind), call: func(s *Session, _ []value.Value) value.Value {
		if utc {
			return s.draw(func() value.Value { return timeAs(kind, s.server.clock().UTC()) })
		}
		return s.draw(func() value.Value { return s.server.now(kind) })
	}}
}

// textOrNull and idOrNull give NULL for what was not found.
func textOrNull(text string) value.Value { return value.Value{S: text, Valid: text != ""} }
func idOrNull(id int) value.Value        { return value.Value{N: int64(id), Valid: id != 0} }

func parseName(text string) syntax.Name {
	switch parts := syntax.ParseName(text); len(parts) {
	case 1:
		return syntax.Name{Object: parts[0]}
	case 2:
		return syntax.Name{Schema: parts[0], Object: parts[1]}
	case 3:
		if fold(parts[0]) == "tempdb" && strings.HasPrefix(parts[2], "#") {
			return syntax.Name{Schema: "tempdb", Object: parts[2]}
		}
		return syntax.Name{Database: parts[0], Schema: parts[1], Object: parts[2]}
	}
	return syntax.Name{}
}

var functions = map[string]function{
	"getdate":           clockFunction(value.DateTime, false),
	"sysdatetime":       clockFunction(value.DateTime2, false),
	"getutcdate":        clockFunction(value.DateTime, true),
	"sysutcdatetime":    clockFunction(value.DateTime2, true),
	"sysdatetimeoffset": clockFunction(value.DateTimeOffset, false),
	"db_name": {nameType, nil, 0, func(s *Session, _ []value.Value) value.Value {
		return value.OfString(s.tx.db.name)
	}},
	"schema_name": {nameType, nil, 0, func(*Session, []value.Value) value.Value { return value.OfString("dbo") }},
	"db_id": {intType, takes(nameType), 1, func(s *Session, args []value.Value) value.Value {
		if len(args) == 0 {
			return value.OfInt(s.tx.db.id)
		}
		if db := s.server.database(args[0].S); db != nil {
			return value.OfInt(db.id)
		}
		return value.Null
	}},
	"databasepropertyex": {nameType, takes(nameType, nameType), 0, func(s *Session, args []value.Value) value.Value {
		if s.server.database(args[0].S) == nil {
			return value.Null
		}
		properties := map[string]string{"updateability": "READ_WRITE", "status": "ONLINE", "collation": value.DefaultCollation.Name}
		if s.server.readOnly.Load() {
			properties["updateability"] = "READ_ONLY"
		}
		return textOrNull(properties[fold(args[1].S)])
	}},
	"object_id": {intType, takes(textType, textType), 1, (*Session).objectID},
	"schema_id": {intType, takes(nameType), 0, func(s *Session, args []value.Value) value.Value {
		return idOrNull(s.tx.settings().schemaID(args[0].S))
	}},
	"type_name": {nameType, takes(intType), 0, func(s *Session, args []value.Value) value.Value {
		if aliases, at := s.tx.settings().aliases, int(args[0].N)-firstAliasID; at >= 0 && at < len(aliases) && s.may(viewDefinition, syntax.Name{}) {
			return value.OfString(aliases[at].Name.Object)
		}
		return textOrNull(value.NameOfID(int(args[0].N)))
	}},
	"user_name": {nameType, nil, 0, func(s *Session, _ []value.Value) value.Value { return value.OfString(s.user(s.tx.settings())) }},
	"database_principal_id": {intType, takes(nameType), 0, func(s *Session, args []value.Value) value.Value {
		return idOrNull(s.tx.settings().userID(args[0].S))
	}},
	"has_perms_by_name": {intType, takes(textType, textType, textType), 0, (*Session).hasPermission},
	"quotename": {textType, takes(nameType), 0, func(_ *Session, args []value.Value) value.Value {
		return value.OfString(quoteName(args[0].S))
	}},
	"collationproperty": {intType, takes(nameType, nameType), 0, func(_ *Session, args []value.Value) value.Value {
		if fold(args[1].S) != "codepage" {
			value.Raise(value.Unsupported, "The stand-in answers COLLATIONPROPERTY only for CodePage.")
		}
		return value.OfInt(value.CollationNamed(args[0].S).CodePage())
	}},
	"len": {intType, takes(textType), 0, func(_ *Session, args []value.Value) value.Value {
		return value.OfInt(len(value.Raw(strings.TrimRight(args[0].S, " "), textType)) / 2)
	}},
	"replace": {textType, takes(textType, textType, textType), 0, func(_ *Session, args []value.Value) value.Value {
		return value.OfString(strings.ReplaceAll(args[0].S, args[1].S, args[2].S)) // as under a binary collation
	}},
	"stuff": {textType, takes(textType, intType, intType, textType), 0, func(_ *Session, args []value.Value) value.Value {
		runes, from, count := []rune(args[0].S), int(args[1].N)-1, int(args[2].N)
		if from < 0 || from >= len(runes) || count < 0 {
			return value.Null
		}
		return value.OfString(string(runes[:from]) + args[3].S + string(runes[min(from+count, len(runes)):]))
	}},
	"nchar": {value.Sized(value.NChar, 1), takes(intType), 0, func(_ *Session, args []value.Value) value.Value {
		if n := args[0].N; n>>16 == 0 {
			return value.OfString(value.DecodeUTF16([]byte{byte(n), byte(n >> 8)}))
		}
		return value.Null
	}},
	"fulltextserviceproperty": {intType, takes(nameType), 0, func(*Session, []value.Value) value.Value { return value.OfInt(0) }},
	"suser_sname":             {nameType, nil, 0, func(s *Session, _ []value.Value) value.Value { return value.OfString(s.login.name) }},
	"sql_variant_property":    {variantType, takes(variantType, nameType), 0, variantProperty},
	"sys.fn_cdc_get_max_lsn":  {lsnType, nil, 0, (*Session).maxLSN},
	"serverproperty":          {nameType, takes(nameType), 0, (*Session).serverProperty},
	"min_active_rowversion":   {value.Sized(value.Binary, 8), nil, 0, (*Session).minActiveRowVersion},

	"change_tracking_current_version":   {bigintType, nil, 0, (*Session).currentVersion},
	"change_tracking_min_valid_version": {bigintType, takes(intType), 0, (*Session).minValidVersion},
}

func (s *Session) variableValue(name string) *expr {
	switch fold(name) {
	case "@@trancount":
		return literal(intType, value.OfInt(s.depth))
	case "@@version":
		return literal(nameType, value.OfString(Version))
	case "@@dbts":
		last, _ := s.tx.db.rowVersions.bounds()
		return literal(value.Sized(value.VarBinary, 8), rowVersionValue(last))
	case "@@lock_timeout":
		return literal(intType, value.OfInt(s.lockTimeout.Milliseconds()))
	}
	if strings.HasPrefix(name, "@@") {
		value.Refuse("the function %s", name)
	}
	v := s.variable(name)
	return literal(v.Type, v.Value)
}

func checkArguments(call *syntax.Call, least, most int) {
	if n := len(call.Args); n < least || n > most {
		value.Raise(174, "The %s function requires %d argument(s).", call.Name, least)
	}
}

func (s *scope) call(call *syntax.Call) *expr {
	if call.Name.Schema == syntax.PartitionSchema {
		return s.partitionCall(call)
	}
	name := fold(call.Name.String())
	f, ok := functions[name]
	if !ok {
		return s.genericCall(name, call)
	}
	checkArguments(call, len(f.params)-f.optional, len(f.params))
	args, values := s.compileAll(call.Args), make([]value.Value, len(call.Args))
	for i := range args {
		args[i] = args[i].to(f.params[i], false)
	}
	return &expr{typ: f.result, eval: func() value.Value {
		for i, arg := range args {
			if values[i] = arg.eval(); !values[i].Valid {
				return value.Null
			}
		}
		return f.call(s.session, values)
	}}
}

// genericCall compiles the functions whose types follow their arguments.
func (s *scope) genericCall(name string, call *syntax.Call) *expr {
	arguments := func(least, most int) []*expr {
		checkArguments(call, least, most)
		return s.compileAll(call.Args)
	}
	switch name {
	case "count", "count_big", "sum", "min", "max":
		return s.aggregate(name, call)
	case "dateadd", "datediff":
		return s.dateCall(name, call)
	case "newid":
		checkArguments(call, 0, 0)
		s.reads |= 1 << outerLevel
		return &expr{typ: value.Of(value.GUID), eval: newGUID}
	case "newsequentialid":
		checkArguments(call, 0, 0)
		if s.reads |= 1 << outerLevel; !s.isDefault {
			value.Raise(302, "The newsequentialid() built-in function can only be used in a DEFAULT expression.")
		}
		return &expr{typ: value.Of(value.GUID), eval: s.session.server.nextGUID}
	case "isnull":
		args := arguments(2, 2)
		if args[0].typ.Kind != value.Untyped {
			args[1] = args[1].to(args[0].typ, true)
		}
		return coalesce(args)
	case "coalesce":
		return coalesce(arguments(2, 254))
	case "concat":
		return concat(arguments(2, 254))
	case "datalength":
		arg := arguments(1, 1)[0]
		return mapped(intType, arg, func(v value.Value) value.Value {
			if family := arg.typ.Family(); family == value.Characters || family == value.Bytes {
				return value.OfInt(len(value.Raw(v.S, arg.typ)))
			}
			return value.OfInt(arg.typ.Size())
		})
	case "lower", "upper":
		arg, change := asText(arguments(1, 1)[0]), either(name == "lower", strings.ToLower, strings.ToUpper)
		return mapped(arg.typ, arg, func(v value.Value) value.Value { return value.OfString(change(v.S)) })
	case "replicate":
		args := arguments(2, 2)
		return replicate(asText(args[0]), args[1].to(intType, false))
	}
	value.Refuse("the function %s", call.Name)
	return nil
}

func asText(e *expr) *expr {
	if e.typ.Family() == value.Characters {
		return e
	}
	return e.to(value.Sized(value.VarChar, 50), false)
}

func coalesce(args []*expr) *expr {
	var present []*expr
	for _, arg := range args[:len(args)-1] {
		present = append(present, unary("NOT", unary("IS NULL", arg)))
	}
	return choice(present, args)
}

func concat(args []*expr) *expr {
	empty := literal(value.Sized(value.VarChar, 1), value.OfString(""))
	joined := empty
	for _, arg := range args {
		part := coalesce([]*expr{asText(arg), empty})
		joined = binaryOperation("+", joined, part)
	}
	return joined
}

// replicate stops at 8000 bytes unless its text is of a (max) type.
func replicate(text, count *expr) *expr {
	unbounded, _ := unify(text, literal(value.Of(value.VarChar), value.Null))
	t := unbounded
	if text.typ.Length != value.Max {
		t.Length = 8000 * text.typ.Length / text.typ.Size()
	}
	cut := value.Converter(unbounded, t, true)
	return combined(t, text, count, func(a, n value.Value) value.Value {
		if n.N < 0 {
			return value.Null
		}
		if int64(len(a.S))*n.N > 1<<30 {
			value.Raise(7119, "Attempting to grow LOB beyond maximum allowed size.")
		}
		return cut(value.OfString(strings.Repeat(a.S, int(n.N))))
	})
}

func (s *scope) dateCall(name string, call *syntax.Call) *expr {
	checkArguments(call, 3, 3)
	part, ok := call.Args[0].(*syntax.Column)
	if !ok {
		value.Raise(1023, "Invalid parameter 1 specified for %s.", name)
	}
	asTime := func(e *expr) *expr {
		if e.typ.Family() == value.Times {
			return e
		}
		return e.to(datetimeType, false)
	}
	first, moment := s.compile(call.Args[1]), asTime(s.compile(call.Args[2]))
	if name == "datediff" {
		return combined(intType, asTime(first), moment, func(a, b value.Value) value.Value {
			return value.OfInt(value.TimeBetween(part.Name, a, b))
		})
	}
	return combined(moment.typ, first.to(intType, false), moment, func(n, v value.Value) value.Value {
		return value.AddTime(part.Name, n.N, v, moment.typ)
	})
}

func intVariant[T int | int64](n T) value.Value { return value.OfVariant(value.OfInt(n), intType) }

// variantProperty is SQL_VARIANT_PROPERTY, whose answer is a sql_variant too.
func variantProperty(_ *Session, args []value.Value) value.Value {
	_, base := args[0].Variant()
	switch fold(args[1].S) {
	case "basetype":
		return value.OfVariant(value.OfString(base.Name()), nameType)
	case "precision":
		return intVariant(base.Digits())
	case "scale":
		return intVariant(base.Scale)
	}
	value.Raise(value.Unsupported, "The stand-in answers SQL_VARIANT_PROPERTY only for BaseType, Precision and Scale.")
	return value.Null
}
