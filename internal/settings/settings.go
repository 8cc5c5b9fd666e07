// Package settings reads the file that serve --config names: the operator's choices for each
// gateway. A file is taken whole or not at all, so no gateway is served without one of its filters.
package settings

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/limit"
	"github.com/rollout-xds/rollout-xds/internal/spelling"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/snapshot"
)

const (
	codeInvalid     input.Code = "SettingsInvalid"
	codeUnknownType input.Code = "SettingsTypeUnknown"
	codeUnused      input.Code = "SettingsUnused"

	pollEvery = 250 * time.Millisecond
)

// File is a valid settings file. It never changes. A nil *File has the defaults for every gateway.
type File struct {
	path     string
	gateways map[string]gateway
}

type gateway struct {
	snapshot.Settings
	owners      map[string][]string
	trustDomain string
	policies    map[string]traffic.NamedPolicy
	warnings    []input.Problem
	line        int
}

// Gateway returns the settings of one gateway.
func (f *File) Gateway(name string) snapshot.Settings {
	if f == nil {
		return snapshot.Settings{}
	}
	return f.gateways[name].Settings
}

// HostOwners maps a gateway, then a host or "*.suffix", to the namespaces that may claim it.
func (f *File) HostOwners() map[string]map[string][]string {
	if f == nil {
		return nil
	}
	owners := map[string]map[string][]string{}
	for name, g := range f.gateways {
		if len(g.owners) > 0 {
			owners[name] = g.owners
		}
	}
	return owners
}

// Unused warns of settings for a gateway that does not exist, and of policies for a filter that does not. The first
// is no error, since a Gateway object may come later.
func (f *File) Unused(gateways []traffic.Gateway) []input.Problem {
	if f == nil {
		return nil
	}
	known := names(gateways)
	slices.Sort(known)
	unused := slices.DeleteFunc(slices.Sorted(maps.Keys(f.gateways)), func(name string) bool {
		_, exists := slices.BinarySearch(known, name)
		return exists
	})
	var problems []input.Problem
	for _, name := range unused[:min(len(unused), maxProblems)] {
		problems = append(problems, input.Problem{
			Code:     codeUnused,
			Severity: input.Warning,
			File:     f.path,
			Line:     f.gateways[name].line,
			Field:    limit.Clip("gateways."+name, limit.MaxField),
			Cause:    "no gateway has this name",
			Fix:      spelling.DidYouMean(name, known, "correct the name, or create the Gateway"),
		})
	}
	return append(withRest(problems, len(unused)), f.unusablePolicies()...)
}

func names(gateways []traffic.Gateway) []string {
	var out []string
	for _, g := range gateways {
		out = append(out, g.Name)
	}
	return out
}

// BuiltIn is what the server's flags say of its gateways.
type BuiltIn struct {
	// If Gateways are given, a misspelt name of one is a Problem: that gateway would be served without its filters.
	Gateways []traffic.Gateway
	// Mesh names the mesh gateway, if there is one.
	Mesh string
}

// Load reads a file. The File is nil if there is any Problem.
func Load(path string, builtIn BuiltIn) (*File, []input.Problem) {
	return read(path).parse(builtIn)
}

// Parse is Load for text that is a part of the file at path. lineOf gives the file's line for one of the text's.
func Parse(path, text string, lineOf func(int) int, builtIn BuiltIn) (*File, []input.Problem) {
	file, problems := content{path: path, text: text}.parse(builtIn)
	for i, p := range problems {
		problems[i].Line = lineOf(p.Line)
	}
	if file != nil {
		for name, g := range file.gateways {
			g.line = lineOf(g.line)
			file.gateways[name] = g
		}
	}
	return file, problems
}

// Watch calls changed with what Load would return, once soon after it starts and then after each
// change, until ctx ends. It polls, which also works across a mounted ConfigMap's symlinks.
func Watch(ctx context.Context, path string, changed func(*File, []input.Problem), builtIn BuiltIn) error {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	var last, reported content
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		// Half a file may be valid and lack a filter, so it must read the same twice.
		now := read(path)
		if now == last && now != reported {
			reported = now
			changed(now.parse(builtIn))
		}
		last = now
	}
}

// content is the outcome of one read.
type content struct{ path, text, failure string }

func read(path string) content {
	f, err := os.Open(path)
	if err != nil {
		return content{path: path, failure: err.Error()}
	}
	defer f.Close()
	var text bytes.Buffer
	n, err := text.ReadFrom(io.LimitReader(f, maxSize+1))
	switch {
	case err != nil:
		return content{path: path, failure: err.Error()}
	case n > maxSize:
		return content{path: path, failure: fmt.Sprintf("the file is larger than the limit of %d MiB", maxSize>>20)}
	}
	return content{path: path, text: text.String()}
}

func (c content) parse(builtIn BuiltIn) (*File, []input.Problem) {
	d := &decoder{path: c.path}
	file := &File{path: c.path, gateways: map[string]gateway{}}
	if c.failure != "" {
		d.report(codeInvalid, 0, "", c.failure, "")
	} else if root, ok := d.document(c.text); ok {
		root.fields(map[string]func(node){"gateways": func(n node) {
			for key, value := range n.entries() {
				file.gateways[key.Value] = readGateway(key, value, builtIn)
			}
		}})
	}
	if len(d.problems) > 0 {
		slices.SortStableFunc(d.problems, func(a, b input.Problem) int { return cmp.Compare(a.Line, b.Line) })
		return nil, withRest(d.problems, d.faults)
	}
	return file, nil
}
