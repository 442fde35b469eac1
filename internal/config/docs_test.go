package config

import (
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestTheReferenceMatchesTheCode(t *testing.T) {
	data, err := os.ReadFile("../../docs/reference/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	page := string(data)
	plain, err := Load(nil, "")
	if err != nil {
		t.Fatal(err)
	}
	for _, d := range definitions {
		row := regexp.MustCompile("(?m)^\\| `" + d.name + "` \\|(.+)\\|(.*)\\|").FindStringSubmatch(page)
		if row == nil {
			t.Errorf("%s has no row", d.name)
			continue
		}
		documented := strings.Trim(row[2], " `")
		given, err := Load([]string{d.name + "=" + documented}, "")
		if field := reflect.ValueOf(*plain).FieldByName(d.field); err != nil || !reflect.DeepEqual(given, plain) || field.IsZero() != (documented == "") {
			t.Errorf("%s: the page gives the default %q, the code %v (%v)", d.name, documented, field, err)
		}
		for _, choice := range d.choices {
			if !strings.Contains(row[1], "`"+choice+"`") {
				t.Errorf("%s: the page lacks the choice %s", d.name, choice)
			}
		}
	}
	mentioned := regexp.MustCompile(prefix+`[A-Z_]+`).FindAllString(page, -1)
	slices.Sort(mentioned)
	if got, want := slices.Compact(mentioned), slices.Sorted(slices.Values(knownNames())); !slices.Equal(got, want) {
		t.Errorf("the page names\n%v\nand the code\n%v", got, want)
	}
}
