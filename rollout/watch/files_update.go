package watch

import (
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// update reads the dirty files and sends their changes as one Batch. It reports whether any file is in doubt.
func (f *folder) update() (anyInDoubt bool) {
	touched := map[input.Ref]bool{}
	for path := range f.dirty {
		f.load(path, touched)
	}
	clear(f.dirty)
	if batch := f.changesTo(touched); !batch.isEmpty() {
		f.sink.Apply(batch)
	}
	if problems := f.collectProblems(); !slices.Equal(problems, f.problems) {
		f.problems = problems
		f.sink.Problems(problems)
	}
	anyUnread := false
	for path := range f.troubled {
		if file := f.files[path]; file.inDoubt() {
			anyInDoubt = true
			anyUnread = anyUnread || file.accepted == nil
		}
	}
	// The first sync waits for a file that is being written, as it has no last good objects to serve meanwhile.
	if !f.synced && !anyUnread {
		f.synced = true
		f.sink.Synced(true)
	}
	return anyInDoubt
}

// load reads one file, and adds the objects that it had or now has to touched.
func (f *folder) load(path string, touched map[input.Ref]bool) {
	known := f.files[path]
	if known == nil {
		known = &file{path: path}
		f.files[path] = known
	}
	content, gone := known.read()
	if gone && len(known.objects) > 0 && !f.rootIsReadable() {
		// The whole folder is missing, as when a volume is unmounted. That deletes nothing.
		gone = false
		known.doubtSince = time.Time{}
	}
	delete(f.troubled, path)
	if gone {
		delete(f.files, path)
		content = &manifest.File{}
	} else if known.problem != nil || known.inDoubt() {
		f.troubled[path] = true
	}
	if content != nil {
		f.setObjects(known, content.Objects, touched)
	}
}

// rootIsReadable looks at the root if the last scan succeeded, and keeps a failure in scanErr.
func (f *folder) rootIsReadable() bool {
	if f.scanErr == nil {
		_, f.scanErr = os.Stat(f.root)
	}
	return f.scanErr == nil
}

// setObjects replaces a file's objects, and keeps definedIn in step.
func (f *folder) setObjects(known *file, objects []input.Object, touched map[input.Ref]bool) {
	for ref := range known.objects {
		touched[ref] = true
		f.definedIn[ref] = slices.DeleteFunc(f.definedIn[ref], func(path string) bool { return path == known.path })
	}
	known.objects = make(map[input.Ref]input.Object, len(objects))
	for _, object := range objects {
		ref := object.Metadata().Ref
		known.objects[ref] = object
		touched[ref] = true
		i, _ := slices.BinarySearch(f.definedIn[ref], known.path)
		f.definedIn[ref] = slices.Insert(f.definedIn[ref], i, known.path)
	}
}

// changesTo picks the winning definition of each touched object, and returns what differs from the Sink's.
func (f *folder) changesTo(touched map[input.Ref]bool) Batch {
	var batch Batch
	for _, ref := range slices.SortedFunc(maps.Keys(touched), compareRefs) {
		paths := f.definedIn[ref]
		if len(paths) > 1 {
			f.duplicated[ref] = true
		} else {
			delete(f.duplicated, ref)
		}
		if len(paths) == 0 {
			delete(f.definedIn, ref)
			delete(f.served, ref)
			batch.Delete = append(batch.Delete, ref)
			continue
		}
		winner := f.files[paths[len(paths)-1]].objects[ref]
		if !reflect.DeepEqual(winner, f.served[ref]) {
			f.served[ref] = winner
			batch.Put = append(batch.Put, winner)
		}
	}
	return batch
}

func (f *folder) collectProblems() []input.Problem {
	var problems []input.Problem
	if f.scanErr != nil {
		problem := manifest.Problem(f.root, f.scanErr)
		problem.Fix = "nothing is deleted until the folder can be read again"
		problems = append(problems, problem)
	}
	for _, path := range slices.Sorted(maps.Keys(f.troubled)) {
		if problem := f.files[path].problem; problem != nil {
			problems = append(problems, *problem)
		}
	}
	for _, ref := range slices.SortedFunc(maps.Keys(f.duplicated), compareRefs) {
		// An object that is moving between files is in both while the one it left is in doubt.
		paths := slices.DeleteFunc(slices.Clone(f.definedIn[ref]), func(p string) bool { return f.files[p].inDoubt() })
		if last := len(paths) - 1; last > 0 {
			problems = append(problems, input.Problem{
				Code:     DuplicateObject,
				Severity: input.Warning,
				Object:   ref,
				File:     paths[last],
				Cause:    "it is also defined in " + strings.Join(paths[:last], ", ") + "; the last definition is used",
				Fix:      "keep one",
			})
		}
	}
	return problems
}
