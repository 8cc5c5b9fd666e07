package watch

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
	"go.uber.org/zap"

	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// The Problems of a watched folder, besides manifest.FileInvalid.
const (
	FileUnfinished  rollout.Code = "FileUnfinished"
	DuplicateObject rollout.Code = "DuplicateObject"
)

const (
	// rescanEvery catches what sends no event: a network file system, a link's target, a replaced root.
	rescanEvery = 2 * time.Second
	// recheckEvery applies to files that are in doubt.
	recheckEvery = 50 * time.Millisecond
)

// Files watches the YAML and JSON files in dir and its subfolders.
func Files(dir string, log *zap.Logger) Source {
	return func(ctx context.Context, sink Sink) error {
		f := &folder{
			root: filepath.Clean(dir), log: log, sink: sink,
			files: map[string]*file{}, unsure: map[string]bool{}, dirty: map[string]bool{},
			holders: map[rollout.Ref][]string{}, duplicated: map[rollout.Ref]bool{}, served: map[rollout.Ref]rollout.Object{},
		}
		var err error
		if f.notify, err = fsnotify.NewBufferedWatcher(256); err != nil {
			log.Warn("no file events can be had, so the folder is only polled", zap.Error(err))
		} else {
			defer f.notify.Close()
		}
		if f.scan(); f.scanErr != nil {
			return fmt.Errorf("cannot read the folder of manifests: %w", f.scanErr)
		}
		f.run(ctx)
		return nil
	}
}

// folder is the state of one Files source. One goroutine uses it.
type folder struct {
	root    string
	log     *zap.Logger
	sink    Sink
	notify  *fsnotify.Watcher // or nil
	dirs    map[string]bool
	scanErr error

	files  map[string]*file
	dirty  map[string]bool // files to read now
	unsure map[string]bool // files that are in doubt or have a Problem

	holders    map[rollout.Ref][]string // the path of each definition, sorted; the last one wins
	duplicated map[rollout.Ref]bool
	served     map[rollout.Ref]rollout.Object
	problems   []rollout.Problem
	synced     bool
}

func (f *folder) run(ctx context.Context) {
	var events <-chan fsnotify.Event
	var overflows <-chan error
	if f.notify != nil {
		events, overflows = f.notify.Events, f.notify.Errors
	}
	rescan := time.NewTicker(rescanEvery)
	defer rescan.Stop()
	var recheck <-chan time.Time
	for {
		if doubts := f.update(); doubts && recheck == nil {
			recheck = time.After(recheckEvery)
		}
		select {
		case <-ctx.Done():
			return
		case event := <-events:
			rescan := f.note(event)
			for range len(events) {
				rescan = f.note(<-events) || rescan
			}
			if rescan {
				f.scan()
			}
		case <-overflows:
			f.scan()
		case <-rescan.C:
			f.scan()
		case <-recheck:
			recheck = nil
			for path := range f.unsure {
				if !f.files[path].since.IsZero() {
					f.dirty[path] = true
				}
			}
		}
	}
}

// note marks the file of an event, and reports whether the event may have changed others too.
func (f *folder) note(event fsnotify.Event) (rescan bool) {
	path := filepath.Clean(event.Name)
	info, err := os.Lstat(path)
	if f.dirs[path] || err == nil && !info.Mode().IsRegular() {
		return true
	}
	if manifest.Named(path) && f.dirs[filepath.Dir(path)] {
		f.dirty[path] = true
	}
	return false
}

// scan marks every file that looks changed. A folder that cannot be listed deletes nothing.
func (f *folder) scan() {
	f.dirs = map[string]bool{}
	var paths []string
	paths, f.scanErr = manifest.List(f.root, func(dir string) {
		f.dirs[dir] = true
		if f.notify == nil {
			return
		}
		if err := f.notify.Add(dir); err != nil {
			f.log.Debug("the folder is only polled", zap.String("folder", dir), zap.Error(err))
		}
	})
	for _, path := range paths {
		if f.files[path] == nil {
			f.dirty[path] = true
		}
	}
	for path, known := range f.files {
		if info, err := os.Stat(path); err != nil || !sameVersion(known.accepted, info) {
			f.dirty[path] = true
		}
	}
}

// update reads the marked files and sends their changes as one Batch. It reports whether any file is in doubt.
func (f *folder) update() (doubts bool) {
	touched := map[rollout.Ref]bool{}
	for path := range f.dirty {
		f.load(path, touched)
	}
	clear(f.dirty)
	var batch Batch
	for _, ref := range slices.SortedFunc(maps.Keys(touched), compareRefs) {
		if delete(f.duplicated, ref); len(f.holders[ref]) > 1 {
			f.duplicated[ref] = true
		}
		if paths := f.holders[ref]; len(paths) == 0 {
			delete(f.holders, ref)
			delete(f.served, ref)
			batch.Delete = append(batch.Delete, ref)
		} else if object := f.files[paths[len(paths)-1]].objects[ref]; !reflect.DeepEqual(object, f.served[ref]) {
			f.served[ref] = object
			batch.Put = append(batch.Put, object)
		}
	}
	if len(batch.Put)+len(batch.Delete) > 0 {
		f.sink.Apply(batch)
	}
	if problems := f.collectProblems(); !slices.Equal(problems, f.problems) {
		f.problems = problems
		f.sink.Problems(problems)
	}
	unread := false
	for path := range f.unsure {
		file := f.files[path]
		doubts = doubts || !file.since.IsZero()
		unread = unread || file.accepted == nil && !file.since.IsZero()
	}
	// At the start a file that is being written has no last good objects to stand in for it.
	if !f.synced && !unread {
		f.synced = true
		f.sink.Synced(true)
	}
	return doubts
}

func (f *folder) load(path string, touched map[rollout.Ref]bool) {
	known := f.files[path]
	if known == nil {
		known = &file{path: path}
		f.files[path] = known
	}
	content, gone := known.read()
	if gone && len(known.objects) > 0 {
		// The whole folder may be missing, as an unmounted volume is.
		if f.scanErr == nil {
			_, f.scanErr = os.Stat(f.root)
		}
		if f.scanErr != nil {
			gone, known.since = false, time.Time{}
		}
	}
	if delete(f.unsure, path); gone {
		delete(f.files, path)
		content = &manifest.File{}
	} else if known.problem != nil || !known.since.IsZero() {
		f.unsure[path] = true
	}
	if content == nil {
		return
	}
	for ref := range known.objects {
		touched[ref] = true
		f.holders[ref] = slices.DeleteFunc(f.holders[ref], func(p string) bool { return p == path })
	}
	known.objects = make(map[rollout.Ref]rollout.Object, len(content.Objects))
	for _, object := range content.Objects {
		ref := object.Metadata().Ref
		known.objects[ref], touched[ref] = object, true
		i, _ := slices.BinarySearch(f.holders[ref], path)
		f.holders[ref] = slices.Insert(f.holders[ref], i, path)
	}
}

func (f *folder) collectProblems() []rollout.Problem {
	var problems []rollout.Problem
	if f.scanErr != nil {
		problem := manifest.Problem(f.root, f.scanErr)
		problem.Fix = "nothing is deleted until the folder can be read again"
		problems = append(problems, problem)
	}
	for _, path := range slices.Sorted(maps.Keys(f.unsure)) {
		if problem := f.files[path].problem; problem != nil {
			problems = append(problems, *problem)
		}
	}
	for _, ref := range slices.SortedFunc(maps.Keys(f.duplicated), compareRefs) {
		// An object that is moving between files is in both while the one it left is in doubt.
		paths := slices.DeleteFunc(slices.Clone(f.holders[ref]), func(p string) bool { return !f.files[p].since.IsZero() })
		if last := len(paths) - 1; last > 0 {
			problems = append(problems, rollout.Problem{
				Code: DuplicateObject, Severity: rollout.Warning, Object: ref, File: paths[last],
				Cause: "it is also defined in " + strings.Join(paths[:last], ", ") + "; the last definition is used",
				Fix:   "keep one",
			})
		}
	}
	return problems
}
