package plan

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
)

// WriteText writes the plan for people.
func (p *Plan) WriteText(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "Topics")
	for i, topic := range p.Topics {
		if spec := topic.spec(); i == 0 || p.Topics[i-1].spec() != spec {
			fmt.Fprintf(w, "  with %s:\n", spec)
		}
		fmt.Fprintf(w, "    %s\n", topic.Name)
	}
	fmt.Fprintln(w, "\nRegistry subjects (the producer writes them; everyone reads them)")
	for _, subject := range p.Subjects {
		fmt.Fprintf(w, "  %s\n", subject)
	}
	fmt.Fprintln(w, "\nGroups")
	for _, group := range p.Groups {
		fmt.Fprintf(w, "  %s\t%s\n", group.Role, group.Pattern.show(group.Name))
	}
	fmt.Fprintf(w, "\nTransactional id\n  %s\n", p.TransactionalID)
	fmt.Fprintln(w, "\nACLs (* ends a prefix; for the producer to create the topics, add Create on each)")
	for _, acl := range p.ACLs {
		fmt.Fprintf(w, "  %s\t%s\t%s\t%s\n", acl.Role, acl.Resource, acl.Pattern.show(acl.Name), strings.Join(acl.Operations, ", "))
	}
	if err := w.Flush(); err != nil {
		return err
	}

	// The rest holds users' names, whose tabs must stay as they are.
	var text strings.Builder
	if len(p.Tables) > 0 {
		text.WriteString("\nTables\n")
	}
	for _, t := range p.Tables {
		fmt.Fprintf(&text, "  %s: capture %s, mode %s", t.Name, t.Method, t.Mode)
		if t.Reload != "" {
			fmt.Fprintf(&text, "; it will be loaded again: %s", t.Reload)
		}
		text.WriteString("\n")
	}
	text.WriteString("\nWithheld (never read, so in no topic)\n")
	for _, withheld := range p.Withheld {
		fmt.Fprintf(&text, "  %s: %s\n", withheld.Table, cmp.Or(strings.Join(withheld.Columns, ", "), "the whole table"))
	}
	if len(p.Withheld) == 0 {
		text.WriteString("  nothing\n")
	}
	if len(p.Rules) > 0 {
		text.WriteString("\nRules (applied before Kafka)\n")
	}
	for _, rule := range p.Rules {
		fmt.Fprintf(&text, "  %s: %s\n", rule.Table, rule.Summary)
	}
	if d := p.Destination; d != nil {
		text.WriteString("\nDestination DDL (the consumer runs it, unless someone has)\n")
		for _, name := range d.Schemas {
			fmt.Fprintf(&text, "  -- needs schema %q\n", name)
		}
		for _, statement := range d.DDL {
			fmt.Fprintf(&text, "  %s;\n", statement)
		}
		if len(d.DDL) == 0 {
			text.WriteString("  -- none is needed\n")
		}
	}
	if len(p.Notes) > 0 {
		text.WriteString("\nNotes\n  " + strings.Join(p.Notes, "\n  ") + "\n")
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func (t Topic) spec() string {
	spec := fmt.Sprintf("partitions=%d replicas=%d", t.Partitions, t.Replicas)
	for _, name := range slices.Sorted(maps.Keys(t.Configs)) {
		spec += " " + name + "=" + t.Configs[name]
	}
	return spec
}

func (p Pattern) show(name string) string {
	if p == Prefixed {
		return name + "*"
	}
	return name
}
