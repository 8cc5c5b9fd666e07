package release

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// No input provokes every code, so a code counts if the source declares it and the binary holds it.
// The linker drops a constant that nothing uses.
func TestProblemCodes(t *testing.T) {
	t.Parallel()
	var declared []string
	for _, folder := range []string{"cmd", "internal", "rollout", "snapshot", "xds"} {
		must(t, filepath.WalkDir(filepath.Join(lab.Root(), folder), func(path string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
				declared = append(declared, codesIn(t, path)...)
			}
			return err
		}))
	}
	binary := read(t, lab.Binary(t))
	linked := slices.DeleteFunc(declared, func(code string) bool { return !strings.Contains(binary, code) })
	must(t, lost(t, "codes", linked))
}

// codesIn returns the values of the constants whose type is Code, of whatever package.
func codesIn(t *testing.T, path string) []string {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
	must(t, err)
	var codes []string
	for node := range ast.Preorder(file) {
		spec, ok := node.(*ast.ValueSpec)
		if !ok || spec.Type == nil || !strings.HasSuffix("."+types.ExprString(spec.Type), ".Code") {
			continue
		}
		for _, value := range spec.Values {
			if literal, ok := value.(*ast.BasicLit); ok {
				codes = append(codes, strings.Trim(literal.Value, `"`))
			}
		}
	}
	return codes
}
