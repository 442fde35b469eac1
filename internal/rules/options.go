package rules

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// option declares one key of an entry of the table file. The reader, docs/reference/table-file.md and the JSON Schema all go by it.
type option struct {
	name     string
	doc      string
	example  string
	required bool

	// A group has options of its own, and no form.
	options []option
	form    form
	// choices, if there are any, are the only values.
	choices []string
	// pattern, if it is set, matches the only values, which forms lists for people.
	pattern *regexp.Regexp
	forms   string
	// into says where the entry keeps the values.
	into func(*entry) *[]pair
}

// form is the shape of an option's value.
type form int

const (
	oneValue form = iota
	valueOrList
	// byColumn maps the names of columns to a value each.
	byColumn
	// testByColumn maps them to a condition each.
	testByColumn
)

// entry is one item of the file's list. A pair has a key only in the forms by column.
type entry struct {
	match, key, where, redact                              []pair
	capture, column, every, compareEvery, overlap, maxRows []pair
	name, rename, mode, track, metadata                    []pair
}

var entryOptions = []option{
	{
		name: "match", form: valueOrList, required: true, example: `[dbo.Customer, "sales.*"]`,
		doc:  "The entry's tables: a table pattern, or a list of them. Only `capture` chooses tables to publish.",
		into: func(e *entry) *[]pair { return &e.match },
	},
	{
		name: "key", form: valueOrList, example: "[TenantId, Code]",
		doc:  "The columns that identify a row. They are used in place of the primary key, if there is one.",
		into: func(e *entry) *[]pair { return &e.key },
	},
	{
		name: "where", form: testByColumn, example: "{TenantId: 42, Region: [EU, UK]}",
		doc:  "Conditions that a published row meets: a value, a list, `null`, `{not: ...}` or `{min: ..., max: ...}`.",
		into: func(e *entry) *[]pair { return &e.where },
	},
	{
		name: "redact", form: byColumn, example: "{SSN: drop, Card: 'last:4'}",
		pattern: redactionPattern, forms: "drop, blank, hash, first:N or last:N, with N from 1 to 9999 and no space",
		doc:  "Columns to keep back: `drop` is never read, `blank` is NULL, `hash` is a keyed hash, and `first:N` and `last:N` show only so many characters.",
		into: func(e *entry) *[]pair { return &e.redact },
	},
	{
		name: "capture", form: oneValue, example: "column",
		choices: []string{string(CDC), string(Binlog), string(Tracking), string(Trigger), string(Column), string(Compare)},
		doc:     "How changes are found: by default `cdc`, or `binlog` for MySQL; or by polls, with `tracking`, `trigger`, `column` or `compare`. Choosing a poll also publishes the tables.",
		into:    func(e *entry) *[]pair { return &e.capture },
	},
	{
		name: "column", form: oneValue, example: "ModifiedAt",
		doc:  "For `capture: column`, the rowversion, or the date and time, that every write sets.",
		into: func(e *entry) *[]pair { return &e.column },
	},
	{
		name: "every", form: oneValue, example: "5s", pattern: durationPattern, forms: durationForms,
		doc:  "The time between polls. The default is `1s`, and `1h` for `compare`.",
		into: func(e *entry) *[]pair { return &e.every },
	},
	{
		name: "compare_every", form: oneValue, example: "6h", pattern: durationOrNeverPattern, forms: durationForms + ", or " + neverName,
		doc:  "The time between the comparisons that find what polls miss, or `never`. The default is `1h`; `tracking` is compared only where it needs to be.",
		into: func(e *entry) *[]pair { return &e.compareEvery },
	},
	{
		name: "overlap", form: oneValue, example: "1m", pattern: durationPattern, forms: durationForms,
		doc:  "For polls by a date and time, how late a row may be committed and still be found before a comparison. The default is `10s`.",
		into: func(e *entry) *[]pair { return &e.overlap },
	},
	{
		name: "max_rows", form: oneValue, example: "50000000", pattern: countPattern, forms: "a number of rows, in digits alone",
		doc:  "The largest table whose rows' hashes the producer keeps, at up to 48 bytes each. The default is 10,000,000.",
		into: func(e *entry) *[]pair { return &e.maxRows },
	},
	{
		name: "destination", doc: "How the consumer writes the tables.",
		options: []option{
			{
				name: "name", form: oneValue, example: "dw.customer",
				doc:  "The destination table, as `schema.table`, used as written. The entry must match one table, without a `*`.",
				into: func(e *entry) *[]pair { return &e.name },
			},
			{
				name: "mode", form: oneValue, choices: []string{mirrorName, string(SoftDelete), string(History), string(Log)}, example: "history",
				doc:  "What the table keeps: `mirror` (the default), `soft_delete`, `history` or `log`.",
				into: func(e *entry) *[]pair { return &e.mode },
			},
			{
				name: "track", form: valueOrList, example: "[City, Tier]",
				doc:  "In `history`, the columns whose change begins a version. The others are overwritten in the open version.",
				into: func(e *entry) *[]pair { return &e.track },
			},
			{
				name: "metadata", form: oneValue, choices: []string{"true", "false"}, example: "true",
				doc:  "Adds the columns `_op`, `_lsn`, `_committed_at` and `_applied_at`.",
				into: func(e *entry) *[]pair { return &e.metadata },
			},
			{
				name: "rename", form: byColumn, example: "{Region: sales_region}",
				doc:  "The destination's name for each of these columns, used as written. Events keep the source's names.",
				into: func(e *entry) *[]pair { return &e.rename },
			},
		},
	},
}

// read fills the entry from a mapping of the given options, which messages call what.
func (e *entry) read(mapping node, what string, options []option) error {
	pairs, err := mapping.pairs(what)
	if err != nil {
		return err
	}
	var names []string
	for _, o := range options {
		names = append(names, o.name)
	}
	var errs []error
	for _, p := range pairs {
		if at := slices.Index(names, p.key.text()); at >= 0 {
			errs = append(errs, e.readOption(p.value, options[at]))
		} else {
			errs = append(errs, p.key.problem("%s has the unknown key %s", what, p.key.text()).Fix("it takes %s", strings.Join(names, ", ")))
		}
	}
	for _, o := range options {
		if o.required && !slices.ContainsFunc(pairs, func(p pair) bool { return p.key.text() == o.name }) {
			errs = append(errs, mapping.problem("%s lacks %s", what, o.name).Fix("add it, as in %s: %s", o.name, o.example))
		}
	}
	return errors.Join(errs...)
}

func (e *entry) readOption(value node, o option) error {
	if o.options != nil {
		return e.read(value, o.name, o.options)
	}
	pairs, err := o.split(value)
	if err != nil {
		return err
	}
	for _, p := range pairs {
		if err := o.check(p); err != nil {
			return err
		}
	}
	*o.into(e) = pairs
	return nil
}

func (o option) check(p pair) error {
	if o.form == testByColumn {
		_, err := readTest(p.value, p.key.text())
		return err
	}
	word, err := p.value.word("a value of " + o.name)
	switch {
	case err != nil:
		return err
	case o.choices != nil && !slices.Contains(o.choices, word):
		return p.value.problem("%s cannot be %s", o.name, word).Fix("it takes %s", strings.Join(o.choices, ", "))
	case o.pattern != nil && !o.pattern.MatchString(word):
		return p.value.problem("%s cannot be %s", o.name, word).Fix("it takes %s", o.forms)
	}
	return nil
}

func (o option) split(value node) ([]pair, error) {
	switch o.form {
	case byColumn, testByColumn:
		return value.pairs(o.name)
	case valueOrList:
		items, err := value.items(o.name)
		pairs := make([]pair, len(items))
		for i, item := range items {
			pairs[i].value = item
		}
		return pairs, err
	}
	return []pair{{value: value}}, nil
}
