package inspect

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestCodesListsEveryConstant(t *testing.T) {
	constant := regexp.MustCompile(`(?m)^\s*(?:const\s+)?\w+\s+(?:\w+\.)?Code\s*=\s*"(\w+)"`)
	var declared []string
	for _, root := range []string{"..", "../../rollout"} {
		err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			source, err := os.ReadFile(path)
			for _, m := range constant.FindAllStringSubmatch(string(source), -1) {
				declared = append(declared, m[1])
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	slices.Sort(declared)
	if diff := cmp.Diff(slices.Sorted(slices.Values(Codes())), slices.Compact(declared)); diff != "" {
		t.Errorf("--ignore takes only what Codes lists (-listed +declared):\n%s", diff)
	}
}
