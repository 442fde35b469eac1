// Package links checks that the manual's links, and the paths by which code and messages name its pages, lead somewhere.
package links

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var (
	checkout = os.DirFS("../../..")

	codeBlock   = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)
	// pagePath matches a path from the top of the checkout, and no part of a URL.
	pagePath = regexp.MustCompile(`(?m)(?:^|[^\w/]|\.\./)(docs/[\w/.-]+\.(?:md|json|png)(?:#[\w-]+)?)`)
)

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range files(t, ".md") {
		for _, found := range link.FindAllStringSubmatch(prose(t, page), -1) {
			target := found[1]
			switch {
			case strings.HasPrefix(target, "#"):
				checkTarget(t, page, page+target)
			case !strings.Contains(target, "://"):
				checkTarget(t, page, path.Join(path.Dir(page), target))
			}
		}
	}
}

func TestEveryPageThatCodeNamesExists(t *testing.T) {
	for _, file := range files(t, ".go", ".js", ".html", ".json", ".yaml", ".yml", ".sh") {
		for _, found := range pagePath.FindAllStringSubmatch(read(t, file), -1) {
			checkTarget(t, file, found[1])
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	readme := read(t, "README.md")
	for _, page := range files(t, ".md") {
		if strings.HasPrefix(page, "docs/") && !strings.Contains(readme, "]("+page+")") {
			t.Errorf("README.md does not link to %s", page)
		}
	}
}

func checkTarget(t *testing.T, from, target string) {
	t.Helper()
	file, anchor, _ := strings.Cut(target, "#")
	if _, err := fs.Stat(checkout, file); err != nil {
		t.Errorf("%s names %s, which does not exist", from, file)
		return
	}
	if anchor != "" && !slices.Contains(anchors(prose(t, file)), anchor) {
		t.Errorf("%s names %s, which is no heading", from, target)
	}
}

// anchors names a page's headings as GitHub does.
func anchors(page string) []string {
	var all []string
	seen := map[string]int{}
	for _, found := range heading.FindAllStringSubmatch(page, -1) {
		name := punctuation.ReplaceAllString(strings.ToLower(found[1]), "")
		name = strings.ReplaceAll(name, " ", "-")
		anchor := name
		if seen[name] > 0 {
			anchor += "-" + strconv.Itoa(seen[name])
		}
		seen[name]++
		all = append(all, anchor)
	}
	return all
}

// files lists those with some extensions, outside the directories that git and the builds make.
func files(t *testing.T, extensions ...string) []string {
	t.Helper()
	var all []string
	err := fs.WalkDir(checkout, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && slices.Contains([]string{".git", ".venv", "dist", "target"}, entry.Name()) {
			return fs.SkipDir
		}
		if !entry.IsDir() && slices.Contains(extensions, path.Ext(name)) {
			all = append(all, name)
		}
		return nil
	})
	if err != nil || len(all) == 0 {
		t.Fatalf("found no file of %v: %v", extensions, err)
	}
	return all
}

// prose returns a page without its code blocks, in which nothing is a link or a heading.
func prose(t *testing.T, page string) string {
	t.Helper()
	return codeBlock.ReplaceAllString(read(t, page), "")
}

func read(t *testing.T, file string) string {
	t.Helper()
	data, err := fs.ReadFile(checkout, file)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
