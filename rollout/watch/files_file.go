package watch

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// settleTime is how long a file in doubt must stay the same before its content is accepted.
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
	objects map[input.Ref]input.Object // the last good ones
	problem *input.Problem

	accepted   fs.FileInfo // as it was when its content was last accepted; nil before that
	doubted    fs.FileInfo // as it is while in doubt; nil if it is gone
	doubtSince time.Time   // zero unless it is in doubt
}

func (f *file) inDoubt() bool { return !f.doubtSince.IsZero() }

func sameVersion(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode() == b.Mode()
}

// settle puts the file in doubt, or keeps it there, and reports whether it has stayed the same for settleTime.
// info is how it looks now, or nil if it is missing.
func (f *file) settle(info fs.FileInfo) bool {
	if !f.inDoubt() || !sameVersion(f.doubted, info) {
		f.doubted = info
		f.doubtSince = time.Now()
	}
	return time.Since(f.doubtSince) >= settleTime
}

// accept ends the doubt, and clears the last Problem.
func (f *file) accept(info fs.FileInfo) {
	f.problem = nil
	f.accepted = info
	f.doubted = nil
	f.doubtSince = time.Time{}
}

func (f *file) warnUnfinished(cause, fix string) {
	f.problem = &input.Problem{Code: FileUnfinished, Severity: input.Warning, File: f.path, Cause: cause, Fix: fix}
}

// read returns the file's new content, or nil if it keeps what it has. gone is true only once it has
// been missing for settleTime: some editors remove a file and then write it anew.
func (f *file) read() (content *manifest.File, gone bool) {
	data, info, w, err := readWhole(f.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, len(f.objects) == 0 || f.settle(nil)
	case err != nil:
		f.problem = new(manifest.Problem(f.path, err))
		f.accepted = nil
		f.doubtSince = time.Time{}
		return nil, false
	case w == writerActive:
		if f.settle(info) {
			f.warnUnfinished("the file is still open for writing, so it keeps its last good objects", "close it")
		}
		return nil, false
	}
	return f.parseIfFinished(data, info, w), false
}

// parseIfFinished returns the objects in data. It returns nil if the file is in doubt, invalid or emptied.
func (f *file) parseIfFinished(data []byte, info fs.FileInfo, w writer) *manifest.File {
	// A rename is atomic. Any other change may be one of several writes.
	readBefore := f.accepted != nil
	renamed := readBefore && !f.inDoubt() && !os.SameFile(f.accepted, info)
	inPlace := readBefore && !renamed
	if inPlace && w == writerUnknown && !f.settle(info) {
		return nil
	}

	// Half a file is invalid, or empty, or lacks some of its objects.
	content, err := manifest.Parse(f.path, data)
	turnedInvalid := err != nil && readBefore
	emptied := len(bytes.TrimSpace(data)) == 0 && len(f.objects) > 0
	mayGrow := inPlace || w == writerUnknown
	cutShort := err == nil && mayGrow && f.loses(content)
	looksUnfinished := turnedInvalid || emptied || cutShort
	if looksUnfinished && !f.settle(info) {
		return nil
	}

	f.accept(info)
	switch {
	case err != nil:
		f.problem = new(manifest.Problem(f.path, err))
		if len(f.objects) > 0 {
			f.problem.Fix = "the file keeps its last good objects until it is mended"
		}
		return nil
	case emptied:
		f.warnUnfinished("the file is empty, so it keeps its last good objects", "to delete them, delete the file")
		return nil
	}
	return content
}

// loses reports whether content lacks an object that the file has now.
func (f *file) loses(content *manifest.File) bool {
	kept := map[input.Ref]bool{}
	for _, object := range content.Objects {
		if ref := object.Metadata().Ref; f.objects[ref] != nil {
			kept[ref] = true
		}
	}
	return len(kept) < len(f.objects)
}

// readWhole reads a file, unless it is open for writing. A change during the read counts as an active writer too.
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
