package watch

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"
	"go.uber.org/zap"

	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// The Problems of a watched folder, besides manifest.FileInvalid.
const (
	FileUnfinished  input.Code = "FileUnfinished"
	DuplicateObject input.Code = "DuplicateObject"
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
			root:       filepath.Clean(dir),
			log:        log,
			sink:       sink,
			files:      map[string]*file{},
			dirty:      map[string]bool{},
			troubled:   map[string]bool{},
			definedIn:  map[input.Ref][]string{},
			duplicated: map[input.Ref]bool{},
			served:     map[input.Ref]input.Object{},
		}
		var err error
		f.notify, err = fsnotify.NewBufferedWatcher(256)
		if err != nil {
			log.Warn("no file events can be had, so the folder is only polled", zap.Error(err))
		} else {
			defer f.notify.Close()
		}
		f.scan()
		if f.scanErr != nil {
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
	notify  *fsnotify.Watcher // nil if the folder is only polled
	dirs    map[string]bool   // the root and its subfolders, as of the last scan
	scanErr error

	files    map[string]*file
	dirty    map[string]bool // files to read now
	troubled map[string]bool // files that are in doubt or have a Problem

	definedIn  map[input.Ref][]string // the path of each definition, sorted; the last one wins
	duplicated map[input.Ref]bool

	// What the Sink was last told.
	served   map[input.Ref]input.Object
	problems []input.Problem
	synced   bool
}

func (f *folder) run(ctx context.Context) {
	var events <-chan fsnotify.Event
	var overflows <-chan error
	if f.notify != nil {
		events = f.notify.Events
		overflows = f.notify.Errors
	}
	rescan := time.NewTicker(rescanEvery)
	defer rescan.Stop()
	var recheck <-chan time.Time
	for {
		anyInDoubt := f.update()
		if anyInDoubt && recheck == nil {
			recheck = time.After(recheckEvery)
		}
		select {
		case <-ctx.Done():
			return
		case event := <-events:
			// Take the events that are queued too, so that a burst costs one scan at most.
			needsScan := f.note(event)
			for range len(events) {
				needsScan = f.note(<-events) || needsScan
			}
			if needsScan {
				f.scan()
			}
		case <-overflows:
			f.scan()
		case <-rescan.C:
			f.scan()
		case <-recheck:
			recheck = nil
			for path := range f.troubled {
				if f.files[path].inDoubt() {
					f.dirty[path] = true
				}
			}
		}
	}
}

// note marks an event's file as dirty. An event on a folder or a link may change other files, and needs a scan.
func (f *folder) note(event fsnotify.Event) (needsScan bool) {
	path := filepath.Clean(event.Name)
	info, err := os.Lstat(path)
	irregular := err == nil && !info.Mode().IsRegular()
	if f.dirs[path] || irregular {
		return true
	}
	if manifest.Named(path) && f.dirs[filepath.Dir(path)] {
		f.dirty[path] = true
	}
	return false
}

// scan marks as dirty every file that looks changed. A folder that cannot be listed deletes nothing.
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
