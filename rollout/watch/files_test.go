package watch

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// services makes a Service of each NAME or NAME:PORT.
func services(specs ...string) []byte {
	var text []byte
	for _, spec := range specs {
		name, port, _ := strings.Cut(spec+":80", ":")
		port, _, _ = strings.Cut(port, ":")
		text = fmt.Appendf(
			text,
			"apiVersion: v1\nkind: Service\nmetadata: {name: %s}\nspec: {ports: [{port: %s}]}\n---\n",
			name,
			port,
		)
	}
	return text
}

func replace(t *testing.T, path string, data []byte) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path+".tmp", data, 0o600))
	must(t, os.Rename(path+".tmp", path))
}

// folderWith watches a folder whose one file has the Services a and b.
func folderWith(t *testing.T) (r *recorder, dir, path string) {
	t.Parallel()
	dir = filepath.Join(t.TempDir(), "manifests")
	path = filepath.Join(dir, "one.yaml")
	replace(t, path, services("a", "b"))
	r = start(t, Files(dir, zap.NewNop()))
	r.expect("+a +b", "synced true")
	return r, dir, path
}

func TestFileChangeIsOneBatchOfWhatChanged(t *testing.T) {
	r, _, path := folderWith(t)
	replace(t, path, services("a", "b:81", "c"))
	r.expect("+b +c")
	must(t, os.WriteFile(path, services("c:81", "a"), 0o600))
	r.expect("+c -b")
	must(t, os.Remove(path))
	r.expect("-a -c")
}

func TestSubfolders(t *testing.T) {
	r, dir, _ := folderWith(t)
	replace(t, filepath.Join(dir, "x/y/two.json"), services("c"))
	r.expect("+c")
	replace(t, filepath.Join(dir, "x/y/two.json"), services("c", "d"))
	r.expect("+d")
	must(t, os.Rename(filepath.Join(dir, "x"), filepath.Join(dir, "../x")))
	r.expect("-c -d")
}

func TestBrokenFileKeepsItsObjects(t *testing.T) {
	r, dir, path := folderWith(t)
	replace(t, path, append(services("a:81"), "kind: a: b\n"...))
	r.awaitProblem(path + ":6: error FileInvalid")
	replace(t, filepath.Join(dir, "two.yaml"), services("c"))
	r.expect("+c")
	replace(t, path, services("a", "b:81"))
	r.expect("+b")
	r.awaitNoProblem()
}

func TestTruncatedFileKeepsItsObjects(t *testing.T) {
	r, _, path := folderWith(t)
	must(t, os.Truncate(path, 0))
	r.awaitProblem("the file is empty")
	replace(t, path, services("a", "b", "c"))
	r.expect("+c")
	r.awaitNoProblem()
}

func TestHalfWrittenFileKeepsItsObjects(t *testing.T) {
	r, _, path := folderWith(t)
	out, err := os.Create(path)
	must(t, err)
	if in, err := os.Open(path); err == nil {
		defer in.Close()
		if writerOf(in) != writerActive {
			// Without leases only an empty file is known to be unfinished, however long the writer takes.
			r.awaitProblem("the file is empty")
			return
		}
	}
	_, err = out.Write(services("a:81"))
	must(t, err)
	r.awaitProblem("still open for writing")
	_, err = out.Write(services("b"))
	must(t, err)
	must(t, out.Close())
	r.expect("+a")
	r.awaitNoProblem()
}

func TestMissingFolderDeletesNothing(t *testing.T) {
	r, dir, _ := folderWith(t)
	must(t, os.Rename(dir, dir+".old"))
	r.awaitProblem("nothing is deleted")
	replace(t, dir+".new/one.yaml", services("a", "b", "c"))
	must(t, os.Rename(dir+".new", dir))
	r.expect("+c")
	r.awaitNoProblem()
}

func TestDuplicates(t *testing.T) {
	r, dir, path := folderWith(t)
	other := filepath.Join(dir, "two.yaml")
	replace(t, other, services("b:81"))
	r.expect("+b")
	r.awaitProblem(other + ": warning DuplicateObject: Service default/b: it is also defined in " + path)
	must(t, os.Remove(other))
	r.expect("+b")
	r.awaitNoProblem()
	r.await(
		"the first definition",
		func() bool { return r.objects["Service default/b"].(*input.Service).Ports[0].Number == 80 },
	)
}

func TestConfigMapVolume(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	publish := func(version string, one, two []byte) {
		replace(t, filepath.Join(dir, version, "one.yaml"), one)
		replace(t, filepath.Join(dir, version, "two.yaml"), two)
		must(t, os.Symlink(version, filepath.Join(dir, "..data_tmp")))
		must(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
	}
	publish("..1", services("a", "b"), services("c"))
	for _, name := range []string{"one.yaml", "two.yaml"} {
		must(t, os.Symlink("..data/"+name, filepath.Join(dir, name)))
	}
	r := start(t, Files(dir, zap.NewNop()))
	r.expect("+a +b +c", "synced true")
	publish("..2", services("a", "b", "d"), services("c"))
	must(t, os.RemoveAll(filepath.Join(dir, "..1")))
	r.expect("+d")
	r.awaitNoProblem()
}

func TestFolderThatDoesNotExist(t *testing.T) {
	err := Files(filepath.Join(t.TempDir(), "missing"), zap.NewNop())(t.Context(), &recorder{})
	if err == nil || !strings.Contains(err.Error(), "missing: no such file or directory") {
		t.Errorf("got %v", err)
	}
}
