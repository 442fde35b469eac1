package schema

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/linkedin/goavro/v2"
)

// avroRecord is a record in an Avro schema. Kafka Connect ignores the lsnflow attributes here and on fields.
type avroRecord struct {
	Type           string      `json:"type"`
	Name           string      `json:"name"`
	Namespace      string      `json:"namespace,omitempty"`
	Fields         []avroField `json:"fields"`
	ConnectVersion int         `json:"connect.version,omitempty"`
	ConnectName    string      `json:"connect.name,omitempty"`

	Format   int      `json:"lsnflow.format,omitempty"`
	Mode     Mode     `json:"lsnflow.mode,omitempty"`
	Engine   Engine   `json:"lsnflow.engine,omitempty"`
	Database string   `json:"lsnflow.database,omitempty"`
	Schema   string   `json:"lsnflow.schema,omitempty"`
	Table    string   `json:"lsnflow.table,omitempty"`
	Key      []string `json:"lsnflow.key,omitempty"`
}

type avroField struct {
	Name    string          `json:"name"`
	Type    json.RawMessage `json:"type"`
	Default json.RawMessage `json:"default,omitempty"`

	Column     string `json:"lsnflow.name,omitempty"`
	SQLType    string `json:"lsnflow.type,omitempty"`
	SourceType string `json:"lsnflow.source_type,omitempty"`
	Nullable   *bool  `json:"lsnflow.nullable,omitempty"`
	Collation  string `json:"lsnflow.collation,omitempty"`
	SQLDefault string `json:"lsnflow.default,omitempty"`
	Redaction  string `json:"lsnflow.redaction,omitempty"`
}

// avroType is a primitive type, with the attributes that Kafka Connect's AvroConverter gives it.
type avroType struct {
	Type              string             `json:"type"`
	Scale             *int               `json:"scale,omitempty"`
	Precision         int                `json:"precision,omitempty"`
	ConnectVersion    int                `json:"connect.version,omitempty"`
	ConnectParameters *connectParameters `json:"connect.parameters,omitempty"`
	ConnectDefault    any                `json:"connect.default,omitempty"`
	ConnectType       string             `json:"connect.type,omitempty"`
	ConnectName       string             `json:"connect.name,omitempty"`
	LogicalType       string             `json:"logicalType,omitempty"`
}

type connectParameters struct {
	Scale     string `json:"scale,omitempty"`
	Precision string `json:"connect.decimal.precision,omitempty"`
	Length    string `json:"length,omitempty"`
	Allowed   string `json:"allowed,omitempty"`
}

// node returns the type as a schema holds it: by its name alone if it has no attributes.
func (t avroType) node() any {
	if t == (avroType{Type: t.Type}) {
		return t.Type
	}
	return t
}

func record(namespace, name string, version int, fields ...avroField) avroRecord {
	return avroRecord{
		Type: "record", Name: name, Namespace: namespace, Fields: fields,
		ConnectVersion: version, ConnectName: namespace + "." + name,
	}
}

func required(name string, node any) avroField { return avroField{Name: name, Type: marshal(node)} }

func optional(name string, node any) avroField {
	return avroField{Name: name, Type: marshal([]any{"null", node}), Default: marshal(nil)}
}

func marshal(node any) json.RawMessage {
	text, err := json.Marshal(node)
	if err != nil {
		panic(fmt.Sprintf("schema: a schema holds only strings and finite numbers: %v", err))
	}
	return text
}

// wireShape returns a schema with only what decides its fields and bytes: no namespaces, defaults, logical types or
// other attributes.
func wireShape(schema json.RawMessage) (string, error) {
	var tree any
	if err := json.Unmarshal(schema, &tree); err != nil {
		return "", err
	}
	return string(marshal(strip(tree))), nil
}

func strip(node any) any {
	switch node := node.(type) {
	case string:
		return node[strings.LastIndexByte(node, '.')+1:]
	case []any:
		branches := make([]any, len(node))
		for i, branch := range node {
			branches[i] = strip(branch)
		}
		return branches
	case map[string]any:
		switch node["type"] {
		case "array":
			return map[string]any{"type": "array", "items": strip(node["items"])}
		case "record":
			fields, _ := node["fields"].([]any)
			stripped := make([]any, len(fields))
			for i := range fields {
				field, _ := fields[i].(map[string]any)
				stripped[i] = map[string]any{"name": field["name"], "type": strip(field["type"])}
			}
			return map[string]any{"type": "record", "name": strip(node["name"]), "fields": stripped}
		}
		return strip(node["type"])
	}
	return nil
}

// sameWireShape reports whether two schemas have the same fields and give the same bytes.
func sameWireShape(a, b json.RawMessage) bool {
	first, firstErr := wireShape(a)
	second, secondErr := wireShape(b)
	return firstErr == nil && secondErr == nil && first == second
}

// nativeOf returns what goavro reads from the bytes of one primitive.
func nativeOf(primitive string, encoded []byte) (any, error) {
	codec, err := goavro.NewCodec(string(marshal(primitive)))
	if err != nil {
		return nil, err
	}
	native, _, err := codec.NativeFromBinary(encoded)
	return native, err
}
