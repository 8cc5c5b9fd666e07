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
	// written has the text of each of the objects, and others are those of kinds that are not read.
	written map[rollout.Ref]*manifest.Entry
	others  map[otherRef]*manifest.Entry
	// rollouts are sorted.
	rollouts []*rollout.Rollout
	problems []rollout.Problem
	// namespace is that of objects that name none.
	namespace string
	// settingsChart is the file of the rendered chart whose settings are used, if any.
	settingsChart string
	// hasPaths is false when only the settings are checked.
	hasPaths bool
	ignore   []rollout.Code
}

// otherRef names an object of a kind that is not read.
type otherRef struct {
	group string
	rollout.Ref
}

// Load is Read and then Configure.
func Load(paths []string, stdin io.Reader, settingsFile string, options rollout.Options) *Input {
	in := Read(paths, stdin, "")
	in.Configure(settingsFile, options)
	return in
}

// Read reads files, folders and, for "-", stdin. What cannot be read becomes a Problem. An object
// that names no namespace is in the one given, or else in "default".
func Read(paths []string, stdin io.Reader, namespace string) *Input {
	in := &Input{
		objects:   map[rollout.Ref]rollout.Object{},
		files:     map[rollout.Ref]*manifest.File{},
		written:   map[rollout.Ref]*manifest.Entry{},
		others:    map[otherRef]*manifest.Entry{},
		namespace: namespace,
		hasPaths:  len(paths) > 0,
	}
	for _, path := range paths {
		if path == "-" {
			in.read("stdin", stdin)
			continue
		}
		names := []string{path}
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			if names, err = manifest.ListRendered(path); err != nil || len(names) == 0 {
				in.problems = append(in.problems, manifest.Problem(path, cmp.Or(err, errors.New("the folder has no .yaml, .yml or .json file"))))
			}
		}
		for _, name := range names {
			in.open(name)
		}
	}
	// A failed step of a pipeline must not pass for clean manifests.
	if in.hasPaths && len(in.objects)+len(in.problems)+len(in.chartConfigs()) == 0 {
		in.problems = append(in.problems, rollout.Problem{Code: NoObjects, Severity: rollout.Error,
			Cause: "there is no Rollout, route object or other object of a kind that is read", Fix: "check the path, and each apiVersion and kind"})
	}
	for _, e := range in.ofKind(rollout.KindRollout) {
		in.rollouts = append(in.rollouts, in.objects[e.Ref].(*rollout.Rollout))
	}
	return in
}

// Configure takes the server's options, and its settings: from the file if one is named, else from a rendered chart.
func (in *Input) Configure(settingsFile string, options rollout.Options) {
	in.options = options
	var problems []rollout.Problem
	if settingsFile != "" {
		in.settings, problems = settings.Load(settingsFile, options.Gateways...)
	} else {
		in.settings, problems = in.chartSettings()
	}
	in.problems = append(in.problems, problems...)
}

// ofKind lists objects of a kind that is read, by namespace and name.
func (in *Input) ofKind(kind rollout.Kind) (found []*manifest.Entry) {
	for ref, e := range in.written {
		if ref.Kind == kind {
			found = append(found, e)
		}
	}
	slices.SortFunc(found, compareEntries)
	return found
}

func (in *Input) sortedOthers() []*manifest.Entry {
	return slices.SortedFunc(maps.Values(in.others), compareEntries)
}

func compareEntries(a, b *manifest.Entry) int {
	return cmp.Or(a.Compare(b.ID), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Group, b.Group))
}

func refTo(kind rollout.Kind, namespace, name string) rollout.Ref {
	return rollout.Ref{Kind: kind, ID: rollout.ID{Namespace: namespace, Name: name}}
}

// service is nil for one that is not among the manifests.
func (in *Input) service(id rollout.ID) *rollout.Service {
	service, _ := in.objects[rollout.Ref{Kind: rollout.KindService, ID: id}].(*rollout.Service)
	return service
}

// specOf reads a part of an object's spec. A field of the wrong type stays zero: the readers report those.
func specOf[T any](e *manifest.Entry) T {
	var object struct {
		Spec T `json:"spec"`
	}
	_ = manifest.Decode(e, &object)
	return object.Spec
}

// warningAt locates its Problem itself, as the object may be of a kind that is not read.
func warningAt(e *manifest.Entry, code rollout.Code, field, cause, fix string) rollout.Problem {
	return rollout.Problem{Code: code, Severity: rollout.Warning, Object: e.Ref, Field: field, Cause: cause, Fix: fix, File: e.File, Line: e.Line(field)}
}

func (in *Input) open(name string) {
	f, err := os.Open(name)
	if err != nil {
		in.problems = append(in.problems, manifest.Problem(name, err))
		return
	}
	defer f.Close()
	if err := manifest.Unrendered(name); err != nil {
		in.problems = append(in.problems, manifest.Problem(name, err))
		return
	}
	in.read(name, f)
}

func (in *Input) read(name string, r io.Reader) {
	file, err := manifest.Read(name, r, in.namespace)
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
		in.objects[ref] = object
		in.files[ref] = file
	}
	for _, e := range file.Entries {
		if e.Read {
			in.written[e.Ref] = e
		} else {
			in.others[otherRef{e.Group, e.Ref}] = e
		}
	}
}

// locate adds the Problems of reading, gives each its file and line, and sorts by those.
func (in *Input) locate(problems []rollout.Problem) []rollout.Problem {
	all := append(append([]rollout.Problem{}, in.problems...), problems...)
	all = slices.DeleteFunc(all, func(p rollout.Problem) bool { return slices.Contains(in.ignore, p.Code) })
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
