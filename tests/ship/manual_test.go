package ship

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	codeBlock   = regexp.MustCompile("(?s)```.*?```")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	pageInCode  = regexp.MustCompile(`\bdocs/[a-z]+\.md(#[\w-]+)?`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)
)

func manualPages(t *testing.T) []string {
	t.Helper()
	pages, err := filepath.Glob(root + "/docs/*.md")
	require.NoError(t, err)
	require.NotEmpty(t, pages)
	return pages
}

// assertLeadsSomewhere checks that a file exists, and has a heading to which GitHub gives that anchor.
func assertLeadsSomewhere(t *testing.T, from, file, anchor string) {
	t.Helper()
	_, err := os.Stat(file)
	if !assert.NoError(t, err, "in %s", from) || anchor == "" {
		return
	}
	var anchors []string
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(readFile(t, file), ""), -1) {
		anchors = append(anchors, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	assert.Contains(t, anchors, anchor, "%s links to %s", from, file)
}

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	for _, page := range append(manualPages(t), root+"/README.md") {
		prose := codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(readFile(t, page), ""), "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			name, anchor, _ := strings.Cut(match[1], "#")
			file := page
			if name != "" {
				file = filepath.Join(filepath.Dir(page), name)
			}
			assertLeadsSomewhere(t, page, file, anchor)
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	_, contents, found := strings.Cut(readFile(t, root+"/README.md"), "## The manual")
	require.True(t, found)
	for _, page := range manualPages(t) {
		assert.Contains(t, contents, "(docs/"+filepath.Base(page)+")")
	}
}

func TestEveryPageThatTheCodeNamesExists(t *testing.T) {
	named := 0
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && slices.Contains([]string{".git", "bin", "dist"}, entry.Name()) {
			return filepath.SkipDir
		}
		if !slices.Contains([]string{".go", ".yaml", ".tpl", ".txt", ".json", ".sh"}, filepath.Ext(path)) {
			return nil
		}
		for _, match := range pageInCode.FindAllString(readFile(t, path), -1) {
			name, anchor, _ := strings.Cut(match, "#")
			assertLeadsSomewhere(t, path, filepath.Join(root, name), anchor)
			named++
		}
		return nil
	})
	require.NoError(t, err)
	require.Positive(t, named)
}
