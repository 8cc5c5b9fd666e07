package rollout

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

func TestEveryCodeIsInTheManual(t *testing.T) {
	read := func(path string) string {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	constant := regexp.MustCompile(`(?m)^\s*(?:const\s+)?\w+\s+(?:input\.)?Code\s*=\s*"(\w+)"`)
	declared := map[string]string{}
	err := filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		} else if entry.IsDir() && path != ".." && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
			for _, m := range constant.FindAllStringSubmatch(read(path), -1) {
				declared[m[1]] = path
			}
		}
		return nil
	})
	if err != nil || declared[string(input.CodeNotServed)] == "" {
		t.Fatalf("the codes were not found: %v", err)
	}
	listed := map[string]bool{}
	for _, m := range regexp.MustCompile("(?m)^\\| `(\\w+)` +\\|").FindAllStringSubmatch(read("../docs/problems.md"), -1) {
		if listed[m[1]] = true; declared[m[1]] == "" {
			t.Errorf("docs/problems.md lists %s, which no package declares", m[1])
		}
	}
	for code, path := range declared {
		if !listed[code] {
			t.Errorf("%s declares %s, which has no row in docs/problems.md", path, code)
		}
	}
}
