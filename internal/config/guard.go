package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const (
	maxRatio = 100
	// minSample is the finest share that four hex digits of a request's id can pick.
	minSample = 0.0001
)

// DefaultGuard is what `guard: {}` means.
func DefaultGuard() traffic.Guard {
	return traffic.Guard{
		Warmup:       30 * time.Second,
		Sample:       1,
		Errors:       traffic.Margin{Ratio: 1.5, Plus: 0.001},
		ClientErrors: traffic.Margin{Ratio: 2, Plus: 0.02},
		Latency:      traffic.Margin{Ratio: 1.5, Plus: 0.010},
		MaxErrors:    0.05,
	}
}

var (
	safeMethods = []string{http.MethodGet, http.MethodHead, http.MethodOptions}
	// rescuableMethods are all that a user may call safe.
	rescuableMethods = slices.Concat(safeMethods, []string{
		http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodTrace,
		"QUERY", "PROPFIND", "REPORT", "SEARCH",
	})
)

var (
	guardFields  = []string{"reportOnly", "warmup", "sample", "errors", "clientErrors", "latency", "maxErrors"}
	rescueFields = []string{"methods", "after"}
)

// featureOf names the field that has a member of this name, if any.
func featureOf(name string) string {
	switch {
	case slices.Contains(guardFields, name):
		return "guard"
	case slices.Contains(rescueFields, name):
		return "rescue"
	case slices.Contains(backendFields, name):
		return "backend"
	}
	return ""
}

func (p *parser) setTimeout(v value) error {
	if err := store(&p.Timeout, v, decodeDuration); err != nil {
		return err
	}
	p.NoIdleTimeout = p.Timeout == 0
	return nil
}

// setGuard keeps the guard on if one of its fields is wrong. That field has its default.
func (p *parser) setGuard(v value) error {
	given, on, err := p.feature(v, guardFields)
	p.Guard = nil
	if !on {
		return err
	}
	g := DefaultGuard()
	p.Guard = &g
	readMember(p, given["reportOnly"], &g.ReportOnly, decode[bool], "true")
	readMember(p, given["warmup"], &g.Warmup, decodeDuration, "30s")
	readMember(p, given["sample"], &g.Sample, decodeSample, "10%")
	readMember(p, given["maxErrors"], &g.MaxErrors, decodeSample, "5%")
	p.readMargin(given["errors"], &g.Errors, decodeShare, "0.1%")
	p.readMargin(given["clientErrors"], &g.ClientErrors, decodeShare, "2%")
	p.readMargin(given["latency"], &g.Latency, decodeSeconds, "10ms")
	return nil
}

func (p *parser) readMargin(v value, margin *traffic.Margin, decodePlus decoder[float64], example string) {
	if v.data == nil {
		return
	}
	given, err := p.members(v, []string{"ratio", "plus"})
	if err != nil {
		p.failValue(v, err, "write it as in {ratio: 2, plus: "+example+"}")
	}
	readMember(p, given["ratio"], &margin.Ratio, decodeRatio, "1.5")
	readMember(p, given["plus"], &margin.Plus, decodePlus, example)
}

// setRescue rescues nothing if the methods are wrong, as the default may hold one that was meant to be left out.
func (p *parser) setRescue(v value) error {
	given, on, err := p.feature(v, rescueFields)
	p.Rescue = nil
	if !on {
		return err
	}
	r := traffic.Rescue{Methods: safeMethods}
	readMember(p, given["after"], &r.After, decodeDuration, "2s")
	if readMember(p, given["methods"], &r.Methods, decodeMethods, "[GET, HEAD]") {
		p.Rescue = &r
	}
	return nil
}

// feature reads a field that is turned on by an object or by true, and off by false.
func (p *parser) feature(v value, known []string) (given map[string]value, on bool, err error) {
	if on, err := decode[bool](v.data); err == nil {
		return nil, on, nil
	}
	given, err = p.members(v, known)
	return given, err == nil, err
}

// warnOfEmptyFeatures reports `guard:` with nothing after it, which YAML reads as null, and so as not written.
func (p *parser) warnOfEmptyFeatures(config value) {
	written, _ := decode[map[string]json.RawMessage](config.data)
	for _, name := range []string{"guard", "rescue"} {
		if string(written[name]) == "null" {
			p.problems.Warn(input.CodeInvalidConfig, config.field+"."+name, "has no value, and so is off",
				"write "+name+": {}")
		}
	}
}

// decoder reads one kind of value, and tests its range.
type decoder[T any] func(json.RawMessage) (T, error)

// store leaves into as it is if the value is wrong.
func store[T any](into *T, v value, read decoder[T]) error {
	decoded, err := read(v.data)
	if err == nil {
		*into = decoded
	}
	return err
}

// readMember stores a member that is written and right. It reports a wrong one, and is then false.
func readMember[T any](p *parser, v value, into *T, read decoder[T], example string) bool {
	if v.data == nil {
		return true
	}
	err := store(into, v, read)
	if err != nil {
		p.failValue(v, err, "write a value such as "+example)
	}
	return err == nil
}

func decodeDuration(data json.RawMessage) (time.Duration, error) {
	text, err := decode[string](data)
	if err != nil {
		text = string(data) // Of all numbers, only 0 needs no unit.
	}
	d, err := valid.ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("%s %w", data, err)
	}
	return d, nil
}

func decodeSeconds(data json.RawMessage) (float64, error) {
	d, err := decodeDuration(data)
	return d.Seconds(), err
}

// decodeShare takes 0.05 or "5%".
func decodeShare(data json.RawMessage) (float64, error) {
	share, err := decode[float64](data)
	if text, notText := decode[string](data); notText == nil {
		number, isPercent := strings.CutSuffix(text, "%")
		share, err = strconv.ParseFloat(strings.TrimSpace(number), 64)
		if isPercent {
			share /= 100
		}
	}
	inRange := share >= 0 && share <= 1
	if err != nil || !inRange {
		return 0, fmt.Errorf("%s is not a share from 0 to 1, or from 0%% to 100%%", data)
	}
	return share, nil
}

func decodeSample(data json.RawMessage) (float64, error) {
	share, err := decodeShare(data)
	if err == nil && share < minSample {
		return 0, fmt.Errorf("%s is under the least share, %g%%", data, 100*minSample)
	}
	return share, err
}

func decodeRatio(data json.RawMessage) (float64, error) {
	ratio, err := decode[float64](data)
	if err == nil && (ratio < 1 || ratio > maxRatio) {
		return 0, fmt.Errorf("%s is not from 1 to %d", data, maxRatio)
	}
	return ratio, err
}

func decodeMethods(data json.RawMessage) ([]string, error) {
	written, err := decode[[]string](data)
	if err != nil {
		return nil, err
	}
	if len(written) == 0 {
		return nil, errors.New("names no method")
	}
	var methods []string
	for _, name := range written {
		method := strings.ToUpper(name)
		if !slices.Contains(rescuableMethods, method) {
			return nil, fmt.Errorf("%q is none of %s", name, strings.Join(rescuableMethods, ", "))
		}
		if !slices.Contains(methods, method) {
			methods = append(methods, method)
		}
	}
	return methods, nil
}
