package control

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/lsnflow/lsnflow/schema"
)

// Key is a row's key as exact text, in key order. A NULL is schema.NullKeyText, and null in JSON.
type Key []string

// NewKey spells a key of a table.
func NewKey(table *schema.Table, key schema.Row) Key {
	texts := make(Key, len(key))
	for i, value := range key {
		texts[i] = table.Columns[table.Key[i]].Type.Format(value)
		if value.IsNull() {
			texts[i] = schema.NullKeyText
		}
	}
	return texts
}

// Identity is equal for two keys only if their bytes are. It parts the values with a byte that UTF-8 never has.
func (k Key) Identity() string { return strings.Join(k, "\xff") }

// Labels returns the texts for people.
func (k Key) Labels() []string {
	labels := make([]string, len(k))
	for i, text := range k {
		labels[i] = text
		if text == schema.NullKeyText {
			labels[i] = "NULL"
		}
	}
	return labels
}

// MarshalJSON implements json.Marshaler.
func (k Key) MarshalJSON() ([]byte, error) {
	var texts []*string
	for i := range k {
		if k[i] == schema.NullKeyText {
			texts = append(texts, nil)
		} else {
			texts = append(texts, &k[i])
		}
	}
	return json.Marshal(texts)
}

// UnmarshalJSON implements json.Unmarshaler.
func (k *Key) UnmarshalJSON(data []byte) error {
	var texts []*string
	err := json.Unmarshal(data, &texts)
	*k = nil
	for _, text := range texts {
		if text == nil {
			text = new(schema.NullKeyText)
		}
		*k = append(*k, *text)
	}
	return err
}

// Values reads the key back.
func (k Key) Values(table *schema.Table) (schema.Row, error) {
	if len(k) != len(table.Key) {
		return nil, fmt.Errorf("a key of %s has %d parts, not %d", table.Name, len(table.Key), len(k))
	}
	key := make(schema.Row, len(k))
	for i, text := range k {
		column := table.Columns[table.Key[i]]
		if text == schema.NullKeyText && column.Nullable {
			continue
		}
		var err error
		if key[i], err = column.Type.Parse(text); err != nil {
			return nil, fmt.Errorf("key %q of %s: %w", k, table.Name, err)
		}
	}
	return key, nil
}

// Bytes returns about what the key takes, in memory or in a command.
func (k Key) Bytes() (bytes int) {
	const partOverhead = 16
	for _, part := range k {
		bytes += partOverhead + len(part)
	}
	return bytes
}
