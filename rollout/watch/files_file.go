package watch

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// settleTime is how long a change that may be the middle of a write must stand before it is believed.
var settleTime = 500 * time.Millisecond

// writer says whether some process has a file open for writing.
type writer int

const (
	writerUnknown writer = iota
	writerNone
	writerActive
)

// file is one manifest of a folder.
type file struct {
	path    string
	objects map[rollout.Ref]rollout.Object // the last good ones
	problem *rollout.Problem

	accepted fs.FileInfo // as it was when last believed; nil before that
	doubted  fs.FileInfo // as it is while in doubt; nil if it is gone
	since    time.Time   // when the doubt began; zero if there is none
}

func sameVersion(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode() == b.Mode()
}

// settled starts or continues the wait for a doubtful state, and reports whether it is over.
func (f *file) settled(info fs.FileInfo) bool {
	if f.since.IsZero() || !sameVersion(f.doubted, info) {
		f.doubted, f.since = info, time.Now()
	}
	return time.Since(f.since) >= settleTime
}

func (f *file) unfinished(cause, fix string) {
	f.problem = &rollout.Problem{Code: FileUnfinished, Severity: rollout.Warning, File: f.path, Cause: cause, Fix: fix}
}

// read returns the file's new content, or nil if it keeps what it has. Gone is true once it has
// been missing for the settle time: some editors remove a file and then write it anew.
func (f *file) read() (content *manifest.File, gone bool) {
	data, info, w, err := readWhole(f.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, len(f.objects) == 0 || f.settled(nil)
	case err != nil:
		f.problem, f.accepted, f.since = new(manifest.Problem(f.path, err)), nil, time.Time{}
		return nil, false
	case w == writerActive:
		if f.settled(info) {
			f.unfinished("the file is still open for writing, so it keeps its last good objects", "close it")
		}
		return nil, false
	}
	// A rename is atomic. Any other change may be one of several writes.
	renamed := f.accepted != nil && f.since.IsZero() && !os.SameFile(f.accepted, info)
	inPlace := f.accepted != nil && !renamed
	if inPlace && w == writerUnknown && !f.settled(info) {
		return nil, false
	}
	content, err = manifest.Parse(f.path, data)
	empty := len(bytes.TrimSpace(data)) == 0 && len(f.objects) > 0
	doubtful := err != nil && f.accepted != nil || empty || err == nil && (inPlace || w == writerUnknown) && f.loses(content)
	if doubtful && !f.settled(info) {
		return nil, false
	}
	f.problem, f.accepted, f.doubted, f.since = nil, info, nil, time.Time{}
	switch {
	case err != nil:
		f.problem = new(manifest.Problem(f.path, err))
		if len(f.objects) > 0 {
			f.problem.Fix = "the file keeps its last good objects until it is mended"
		}
	case empty:
		f.unfinished("the file is empty, so it keeps its last good objects", "to delete them, delete the file")
		return nil, false
	}
	return content, false
}

// loses reports whether content lacks an object that the file has now.
func (f *file) loses(content *manifest.File) bool {
	kept := map[rollout.Ref]bool{}
	for _, object := range content.Objects {
		if ref := object.Metadata().Ref; f.objects[ref] != nil {
			kept[ref] = true
		}
	}
	return len(kept) < len(f.objects)
}

// readWhole reports an active writer too if the file changed while it was being read.
func readWhole(path string) ([]byte, fs.FileInfo, writer, error) {
	in, err := os.Open(path)
	if err != nil {
		return nil, nil, writerUnknown, err
	}
	defer in.Close()
	before, err := in.Stat()
	if err != nil || writerOf(in) == writerActive {
		return nil, before, writerActive, err
	}
	data, err := io.ReadAll(io.LimitReader(in, manifest.MaxSize+1))
	if err != nil {
		return nil, nil, writerUnknown, err
	}
	w := writerOf(in)
	after, err := in.Stat()
	if err == nil && !sameVersion(before, after) {
		w = writerActive
	}
	return data, after, w, err
}
