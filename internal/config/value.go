package config

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/spelling"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// maxGuesses bounds the unknown members of one object that may be read as another.
const maxGuesses = 100

// value is JSON that has yet to be decoded, and the Rollout's field that holds it.
type value struct {
	field string
	data  json.RawMessage
}

func decode[T any](data json.RawMessage) (T, error) {
	var decoded T
	err := jsonfield.Unmarshal(data, &decoded)
	return decoded, err
}

// members takes an object apart, and leaves out what is null. A misspelt name is an error, but is read as the
// name that was meant: without it a host would go off the air, or move to the default gateway.
func (p *parser) members(object value, known []string) (map[string]value, error) {
	written, err := decode[map[string]json.RawMessage](object.data)
	if err != nil {
		return nil, err
	}
	values := map[string]value{}
	unknown := p.problems.Series(input.CodeUnknownField)
	defer unknown.End()
	for _, name := range slices.Sorted(maps.Keys(written)) {
		member := value{object.field + "." + name, written[name]}
		if !slices.Contains(known, name) && meansPolicies(name) {
			p.PoliciesUnread = true
			if unknown.Next() {
				unknown.Fail(member.field, "there is no such field here, so the hosts answer 500", policiesFix)
			}
			continue
		}
		if feature := featureOf(name); feature != "" && !slices.Contains(known, name) {
			if unknown.Next() {
				unknown.Fail(member.field, "there is no such field here", "indent it under "+feature)
			}
			continue
		}
		meant := ""
		if slices.Contains(known, name) || unknown.Found() < maxGuesses {
			meant = spelling.Nearest(name, known)
		}
		if meant != name && unknown.Next() {
			fix := unknown.DidYouMean(name, known, "the fields are "+strings.Join(known, ", "))
			unknown.Fail(member.field, "there is no such field", fix)
		}
		_, writtenRight := written[meant]
		superseded := meant != name && writtenRight
		if meant != "" && !superseded && string(member.data) != "null" {
			values[meant] = member
		}
	}
	return values, nil
}

// stringMembers reads an object of strings. With an error, it still returns the members that are right.
func (p *parser) stringMembers(object value, known ...string) (map[string]string, error) {
	members, err := p.members(object, known)
	texts := map[string]string{}
	for _, name := range known {
		member, ok := members[name]
		if !ok {
			continue
		}
		if text, wrong := decode[string](member.data); wrong != nil {
			err = &jsonfield.Error{Field: strings.TrimPrefix(member.field, object.field), Cause: wrong.Error()}
		} else {
			texts[name] = text
		}
	}
	return texts, err
}
