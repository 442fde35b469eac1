package rules

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write the table file's reference and JSON Schema anew")

const (
	pagePath   = "../../docs/reference/table-file.md"
	schemaPath = "../../docs/reference/table-file.schema.json"
)

func TestTheReferenceAndTheSchemaComeFromTheOptions(t *testing.T) {
	page, err := os.ReadFile(pagePath)
	if err != nil {
		t.Fatal(err)
	}
	section := regexp.MustCompile(`(?s)<!-- options -->.*<!-- end of options -->`)
	if !section.Match(page) {
		t.Fatalf("%s has no place for the options", pagePath)
	}
	table := "<!-- options -->\n| Key | Meaning | Example |\n|---|---|---|\n" + rows("", entryOptions) + "<!-- end of options -->"

	file := &jsonSchema{
		Draft: "http://json-schema.org/draft-07/schema#", Description: "lsnflow's table file", Type: []string{"object"},
		Properties: map[string]*jsonSchema{"tables": {Type: []string{"array"}, MinItems: 1, Items: groupSchema(entryOptions)}},
		Required:   []string{"tables"}, Others: false,
	}
	encoded, err := json.MarshalIndent(file, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{pagePath: section.ReplaceAllLiteralString(string(page), table), schemaPath: string(encoded) + "\n"} {
		if *update {
			if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if got, _ := os.ReadFile(path); string(got) != want {
			t.Errorf("%s is stale; run: go test ./internal/rules -run Reference -update", path)
		}
	}
}

func rows(group string, options []option) string {
	var text strings.Builder
	for _, o := range options {
		switch {
		case o.options != nil:
			text.WriteString(rows(group+o.name+".", o.options))
		case o.required:
			fmt.Fprintf(&text, "| `%s` | Required. %s | `%s` |\n", group+o.name, o.doc, o.example)
		default:
			fmt.Fprintf(&text, "| `%s` | %s | `%s` |\n", group+o.name, o.doc, o.example)
		}
	}
	return text.String()
}

type jsonSchema struct {
	Draft         string                 `json:"$schema,omitempty"`
	Description   string                 `json:"description,omitempty"`
	Type          []string               `json:"type,omitempty"`
	Enum          []any                  `json:"enum,omitempty"`
	Pattern       string                 `json:"pattern,omitempty"`
	AnyOf         []*jsonSchema          `json:"anyOf,omitempty"`
	Items         *jsonSchema            `json:"items,omitempty"`
	MinItems      int                    `json:"minItems,omitempty"`
	Properties    map[string]*jsonSchema `json:"properties,omitempty"`
	MinProperties int                    `json:"minProperties,omitempty"`
	Required      []string               `json:"required,omitempty"`
	// Others is false, or a schema.
	Others any `json:"additionalProperties,omitempty"`
}

func groupSchema(options []option) *jsonSchema {
	group := &jsonSchema{Type: []string{"object"}, Properties: map[string]*jsonSchema{}, MinProperties: 1, Others: false}
	for _, o := range options {
		group.Properties[o.name] = valueSchema(o)
		group.Properties[o.name].Description = o.doc
		if o.required {
			group.Required = append(group.Required, o.name)
		}
	}
	return group
}

func valueSchema(o option) *jsonSchema {
	// An editor takes a name such as 2024 or true for a number or a boolean.
	word := &jsonSchema{Type: []string{"string", "number", "boolean"}}
	if o.choices != nil {
		word = new(jsonSchema)
	}
	for _, choice := range o.choices {
		if flag, err := strconv.ParseBool(choice); err == nil {
			word.Enum = append(word.Enum, flag)
		} else {
			word.Enum = append(word.Enum, choice)
		}
	}
	if o.pattern != nil {
		word = &jsonSchema{Type: []string{"string"}, Pattern: o.pattern.String()}
	}
	switch {
	case o.form == testByColumn:
		return &jsonSchema{Type: []string{"object"}, MinProperties: 1, Others: testSchema(word)}
	case o.options != nil:
		return groupSchema(o.options)
	case o.form == valueOrList:
		return &jsonSchema{AnyOf: []*jsonSchema{word, {Type: []string{"array"}, MinItems: 1, Items: word}}}
	case o.form == byColumn:
		return &jsonSchema{Type: []string{"object"}, MinProperties: 1, Others: word}
	}
	return word
}

func testSchema(word *jsonSchema) *jsonSchema {
	mapping := func(keys map[string]*jsonSchema) *jsonSchema {
		return &jsonSchema{Type: []string{"object"}, Properties: keys, MinProperties: 1, Others: false}
	}
	value := &jsonSchema{Type: []string{"string", "number", "boolean", "null"}}
	list := &jsonSchema{Type: []string{"array"}, MinItems: 1, Items: value}
	span := mapping(map[string]*jsonSchema{"min": word, "max": word})
	not := mapping(map[string]*jsonSchema{"not": {AnyOf: []*jsonSchema{value, list, span}}})
	return &jsonSchema{AnyOf: []*jsonSchema{value, list, span, not}}
}
