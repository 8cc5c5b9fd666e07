package config

import (
	"errors"
	"fmt"

	"sigs.k8s.io/yaml"

	"github.com/rollout-xds/rollout-xds/internal/limit"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// One goroutine reads the configs of every tenant, so the text is measured before it is parsed.
const (
	// maxSize is the API server's limit for annotations.
	maxSize  = 256 << 10
	maxMarks = 2000
	// maxAliasBytes and maxAliasValues bound what YAML aliases add. All 256 hosts fit once more.
	maxAliasBytes  = 128 << 10
	maxAliasValues = 2000
)

func checkSize(text []byte) error {
	if len(text) > maxSize {
		return &limit.Error{Cause: fmt.Sprintf("has %d bytes, over the limit of %d KiB", len(text), maxSize>>10)}
	}
	if marks := limit.Marks(text); marks > maxMarks {
		return &limit.Error{Cause: fmt.Sprintf("has about %d keys and values, over the limit of %d", marks, maxMarks)}
	}
	return nil
}

func annotationJSON(text []byte) ([]byte, error) {
	if err := checkSize(text); err != nil {
		return nil, err
	}
	room := limit.Room{
		Bytes:  maxAliasBytes,
		Values: maxAliasValues,
		Limit:  fmt.Sprintf("%d KiB or %d values", maxAliasBytes>>10, maxAliasValues),
	}
	if err := room.Check(text); err != nil {
		return nil, err
	}
	data, err := yaml.YAMLToJSON(text)
	if err != nil {
		return nil, err
	}
	if limit.DeepJSON(data) {
		return nil, limit.TooDeep(0)
	}
	return data, nil
}

// refuse reports a config that is not read at all.
func (p *parser) refuse(err error) {
	p.PlaceUnknown = true
	if tooLarge, ok := errors.AsType[*limit.Error](err); ok {
		p.problems.Fail(input.CodeInvalidConfig, p.Root, tooLarge.Cause,
			"write it shorter, with no aliases; its hosts are not served until then")
		return
	}
	p.problems.Fail(input.CodeInvalidConfig, p.Root, "is neither YAML nor JSON: "+err.Error(),
		`write it as in {hosts: [shop.example.com, "*.example.com"]}, with a wildcard in quotes`)
}
