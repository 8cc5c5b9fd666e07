package inspect

import (
	"cmp"
	"errors"
	"io"
	"os"

	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/internal/settings"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/watch"
)

// Input is a set of manifests, and the server's options and settings to judge them by.
type Input struct {
	options  rollout.Options
	settings *settings.File
	// settingsChart is the file of the rendered chart whose settings are used, if any.
	settingsChart string
	// namespace is that of objects that name none.
	namespace string
	// hasPaths is false when only the settings are checked.
	hasPaths bool
	// ignore are the codes that finishProblems drops.
	ignore []input.Code

	// objects are those of the kinds that are read, cut down to the fields that a server uses.
	objects map[input.Ref]input.Object
	// written has the whole manifest of each of the objects, and files has the file that it is in.
	written map[input.Ref]*manifest.Entry
	files   map[input.Ref]*manifest.File
	// others are the manifests of the kinds that are not read.
	others map[otherRef]*manifest.Entry
	// rollouts are sorted by namespace and name.
	rollouts []*input.Rollout
	// problems are those of reading the manifests and the settings.
	problems []input.Problem
}

// otherRef names an object of a kind that is not read.
type otherRef struct {
	group string
	input.Ref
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
		namespace: namespace,
		hasPaths:  len(paths) > 0,
		objects:   map[input.Ref]input.Object{},
		written:   map[input.Ref]*manifest.Entry{},
		files:     map[input.Ref]*manifest.File{},
		others:    map[otherRef]*manifest.Entry{},
	}
	for _, path := range paths {
		switch {
		case path == "-":
			in.readStream("stdin", stdin)
		case isFolder(path):
			in.readFolder(path)
		default:
			in.readFile(path)
		}
	}
	// A failed step of a pipeline prints nothing, and that must not pass for clean manifests.
	foundNothing := len(in.objects) == 0 && len(in.problems) == 0 && len(in.chartConfigs()) == 0
	if in.hasPaths && foundNothing {
		in.problems = append(in.problems, newError(input.Ref{}, NoObjects, "",
			"there is no Rollout, route object or other object of a kind that is read",
			"check the path, and each apiVersion and kind"))
	}
	for _, e := range in.ofKind(input.KindRollout) {
		in.rollouts = append(in.rollouts, in.objects[e.Ref].(*input.Rollout))
	}
	return in
}

// Configure takes the server's options, and its settings: from the file if one is named, else from a rendered chart.
func (in *Input) Configure(settingsFile string, options rollout.Options) {
	in.options = options
	builtIn := settings.BuiltIn{Gateways: options.Gateways, Mesh: options.MeshGateway}
	var problems []input.Problem
	if settingsFile != "" {
		in.settings, problems = settings.Load(settingsFile, builtIn)
	} else {
		in.settings, problems = in.chartSettings(builtIn)
	}
	in.problems = append(in.problems, problems...)
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (in *Input) readFolder(path string) {
	names, err := manifest.ListRendered(path)
	if err != nil || len(names) == 0 {
		in.cannotRead(path, cmp.Or(err, errors.New("the folder has no .yaml, .yml or .json file")))
	}
	for _, name := range names {
		in.readFile(name)
	}
}

func (in *Input) readFile(name string) {
	f, err := os.Open(name)
	if err != nil {
		in.cannotRead(name, err)
		return
	}
	defer f.Close()
	if err := manifest.Unrendered(name); err != nil {
		in.cannotRead(name, err)
		return
	}
	in.readStream(name, f)
}

func (in *Input) readStream(name string, r io.Reader) {
	file, err := manifest.Read(name, r, in.namespace)
	if err != nil {
		in.cannotRead(name, err)
		return
	}
	for _, object := range file.Objects {
		ref := object.Metadata().Ref
		if earlier := in.files[ref]; earlier != nil {
			cause := "it is also defined in " + earlier.Name + "; the last definition is used"
			in.problems = append(in.problems, newWarning(ref, watch.DuplicateObject, "", cause, "keep one"))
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

func (in *Input) cannotRead(name string, err error) {
	in.problems = append(in.problems, manifest.Problem(name, err))
}
