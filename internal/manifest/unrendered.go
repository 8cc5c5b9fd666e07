package manifest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const chartFile = "Chart.yaml"

var kustomizationFiles = []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}

// Unrendered reports a file that makes its folder the source of Kustomize or Helm. Such a folder
// holds patches and templates, so what is said of its files would not be true of what is applied.
func Unrendered(file string) *Error {
	dir := shellWord(filepath.Dir(file))
	switch name := filepath.Base(file); {
	case slices.Contains(kustomizationFiles, name):
		return &Error{File: file, Cause: renderFirst("a Kustomize folder", "kustomize build "+dir)}
	case name == chartFile:
		return &Error{File: file, Cause: renderFirst("a Helm chart", "helm template "+dir)}
	}
	return nil
}

func renderFirst(what, command string) string {
	return fmt.Sprintf("this is %s; render it first, with `%s`, and pipe that to -f -", what, command)
}

// ListRendered is List, except that a folder of Kustomize or Helm gives only its kustomization or
// Chart.yaml, which Unrendered then reports.
func ListRendered(dir string) ([]string, error) {
	var sources []string
	inSource := func(path string) bool {
		return slices.ContainsFunc(sources, func(source string) bool {
			rest, err := filepath.Rel(filepath.Dir(source), path)
			return err == nil && filepath.IsLocal(rest)
		})
	}
	files, err := List(dir, func(dir string) {
		for _, name := range append(slices.Clip(kustomizationFiles), chartFile) {
			path := filepath.Join(dir, name)
			if _, err := os.Stat(path); err == nil && !inSource(path) {
				sources = append(sources, path)
			}
		}
	})
	return append(slices.DeleteFunc(files, inSource), sources...), err
}

// isKustomization knows one by its content, as on stdin. It may leave out apiVersion and kind.
func isKustomization(h header, at place) bool {
	if h.Kind != "" && h.APIVersion != "" {
		return h.group() == "kustomize.config.k8s.io"
	}
	if h.Kind != "" {
		return h.Kind == "Kustomization"
	}
	resources := at.node("resources")
	return resources != nil && resources.ShortTag() == "!!seq"
}

var plainWord = regexp.MustCompile(`^[-\w./]+$`)

// shellWord quotes text for a command that the user may paste.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
