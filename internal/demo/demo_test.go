package demo

import (
	"database/sql"
	"slices"
	"testing"
)

func TestComparisonSeesEveryKindOfDifference(t *testing.T) {
	source := []customer{{id: 1, income: "1.0000"}, {id: 2}, {id: 3}}
	if err := difference(source, slices.Clone(source)); err != nil {
		t.Errorf("equal rows: %v", err)
	}
	for name, copied := range map[string][]customer{
		"a changed value":     {{id: 1, income: "1.0001"}, {id: 2}, {id: 3}},
		"empty text for NULL": {source[0], {id: 2, city: sql.NullString{Valid: true}}, {id: 3}},
		"a missing row":       {source[0], {id: 3}},
		"a missing last row":  source[:2],
		"an extra row":        {source[0], {id: 2}, {id: 3}, {id: 4}},
	} {
		if difference(source, copied) == nil {
			t.Errorf("%s passed", name)
		}
	}
}
