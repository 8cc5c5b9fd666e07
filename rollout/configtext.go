package rollout

import (
	"errors"
	"fmt"

	"sigs.k8s.io/yaml"

	"github.com/rollout-xds/rollout-xds/internal/limit"
)

// A config is read on the goroutine that serves every tenant, so its text is measured before it is parsed.
const (
	// maxConfigSize is the API server's limit for annotations.
	maxConfigSize  = 256 << 10
	maxConfigMarks = 2000
	// maxAliasBytes and maxAliasValues bound what aliases add. All 256 hosts fit once more.
	maxAliasBytes  = 128 << 10
	maxAliasValues = 2000
)

func checkConfigSize(text []byte) error {
	if len(text) > maxConfigSize {
		return &limit.Error{Cause: fmt.Sprintf("has %d bytes, over the limit of %d KiB", len(text), maxConfigSize>>10)}
	}
	if marks := limit.Marks(text); marks > maxConfigMarks {
		return &limit.Error{Cause: fmt.Sprintf("has about %d keys and values, over the limit of %d", marks, maxConfigMarks)}
	}
	return nil
}

func annotationJSON(text []byte) ([]byte, error) {
	if err := checkConfigSize(text); err != nil {
		return nil, err
	}
	room := limit.Room{Bytes: maxAliasBytes, Values: maxAliasValues, Limit: fmt.Sprintf("%d KiB or %d values", maxAliasBytes>>10, maxAliasValues)}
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
func (c *config) refuse(err error, rep *report) {
	c.misplaced = true
	if past, ok := errors.AsType[*limit.Error](err); ok {
		rep.fail(CodeInvalidConfig, c.root, past.Cause, "write it shorter, with no aliases; its hosts are not served until then")
		return
	}
	rep.fail(CodeInvalidConfig, c.root, "is neither YAML nor JSON: "+err.Error(), `write it as in {hosts: [shop.example.com, "*.example.com"]}, with a wildcard in quotes`)
}
