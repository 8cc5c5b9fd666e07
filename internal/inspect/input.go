// Package inspect answers questions about manifests with the server's own rules: what is wrong with
// them, where traffic goes at each step, what Envoy is sent, and which route takes a request.
//
// Manifests from Git have no status and no pods, so the package makes up those that Argo would have
// at a stage of an update. From there on it runs the same Planner as the server.
package inspect

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/internal/settings"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/watch"
)

// Input is a set of manifests, and the server's options and settings to judge them by.
type Input struct {
	options  rollout.Options
	settings *settings.File
	objects  map[rollout.Ref]rollout.Object
	files    map[rollout.Ref]*manifest.File
	// rollouts are sorted.
	rollouts []*rollout.Rollout
	problems []rollout.Problem
}

// Load reads files, folders and, for "-", stdin, and then the settings file if one is named. What
// cannot be read becomes a Problem.
func Load(paths []string, stdin io.Reader, settingsFile string, options rollout.Options) *Input {
	in := &Input{options: options, objects: map[rollout.Ref]rollout.Object{}, files: map[rollout.Ref]*manifest.File{}}
	for _, path := range paths {
		if path == "-" {
			in.read("stdin", stdin)
			continue
		}
		names := []string{path}
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			if names, err = manifest.List(path, nil); err != nil || len(names) == 0 {
				in.problems = append(in.problems, manifest.Problem(path, cmp.Or(err, errors.New("the folder has no .yaml, .yml or .json file"))))
			}
		}
		for _, name := range names {
			in.open(name)
		}
	}
	// A failed step of a pipeline must not pass for clean manifests.
	if len(paths) > 0 && len(in.objects)+len(in.problems) == 0 {
		in.problems = append(in.problems, rollout.Problem{Code: NoObjects, Severity: rollout.Error,
			Cause: "there is no Rollout, route object or other object of a kind that is read", Fix: "check the path, and each apiVersion and kind"})
	}
	if settingsFile != "" {
		var problems []rollout.Problem
		in.settings, problems = settings.Load(settingsFile, options.Gateways...)
		in.problems = append(in.problems, problems...)
	}
	for _, ref := range slices.SortedFunc(maps.Keys(in.objects), func(a, b rollout.Ref) int { return a.Compare(b.ID) }) {
		if r, ok := in.objects[ref].(*rollout.Rollout); ok {
			in.rollouts = append(in.rollouts, r)
		}
	}
	return in
}

func (in *Input) open(name string) {
	f, err := os.Open(name)
	if err != nil {
		in.problems = append(in.problems, manifest.Problem(name, err))
		return
	}
	defer f.Close()
	in.read(name, f)
}

func (in *Input) read(name string, r io.Reader) {
	file, err := manifest.Read(name, r)
	if err != nil {
		in.problems = append(in.problems, manifest.Problem(name, err))
		return
	}
	for _, object := range file.Objects {
		ref := object.Metadata().Ref
		if earlier := in.files[ref]; earlier != nil {
			in.problems = append(in.problems, rollout.Problem{Code: watch.DuplicateObject, Severity: rollout.Warning, Object: ref,
				Cause: "it is also defined in " + earlier.Name + "; the last definition is used", Fix: "keep one"})
		}
		in.objects[ref], in.files[ref] = object, file
	}
}

// locate adds the Problems of reading, gives each its file and line, and sorts by those.
func (in *Input) locate(problems []rollout.Problem) []rollout.Problem {
	all := append(append([]rollout.Problem{}, in.problems...), problems...)
	for i, p := range all {
		if file := in.files[p.Object]; file != nil && p.File == "" {
			all[i].File, all[i].Line = file.Name, file.Line(p.Object, p.Field)
		}
	}
	slices.SortStableFunc(all, func(a, b rollout.Problem) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
	return all
}

// Unread gives the Problems of reading alone.
func (in *Input) Unread() []rollout.Problem { return in.locate(nil) }
