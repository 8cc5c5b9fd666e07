package manifest

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Named reports whether a file's name is that of a manifest. Hidden names are not: editors and
// ConfigMap volumes keep their working copies under them.
func Named(path string) bool {
	return !strings.HasPrefix(filepath.Base(path), ".") &&
		slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}

// List returns the manifests in a folder and its subfolders, following symbolic links. It calls
// enter, if given, before it reads each folder.
func List(dir string, enter func(dir string)) ([]string, error) {
	var files []string
	var seen []fs.FileInfo
	var walk func(dir string, info fs.FileInfo) error
	walk = func(dir string, info fs.FileInfo) error {
		if slices.ContainsFunc(seen, func(s fs.FileInfo) bool { return os.SameFile(s, info) }) {
			return nil
		}
		seen = append(seen, info)
		if enter != nil {
			enter(dir)
		}
		entries, err := os.ReadDir(dir)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			// A volume's lost+found is closed to all but root.
			if strings.HasPrefix(entry.Name(), ".") || entry.Name() == "lost+found" {
				continue
			}
			path := filepath.Join(dir, entry.Name())
			if !entry.Type().IsRegular() {
				info, err := os.Stat(path)
				if err == nil && info.IsDir() {
					if err := walk(path, info); err != nil && !os.IsNotExist(err) {
						return err
					}
				}
				if err == nil && !info.Mode().IsRegular() {
					continue
				}
			}
			if Named(path) {
				files = append(files, path)
			}
		}
		return nil
	}
	info, err := os.Stat(dir)
	if err != nil {
		return nil, err
	}
	err = walk(dir, info)
	return files, err
}
