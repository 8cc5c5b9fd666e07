package input

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/limit"
)

// Step is one step of a canary. A header or mirror route may share a step with anything else.
type Step struct {
	SetWeight *int32 `json:"setWeight"`
	Pause     *struct {
		Duration IntOrString `json:"duration"`
	} `json:"pause"`
	SetCanaryScale *struct {
		Weight             *int32 `json:"weight"`
		Replicas           *int32 `json:"replicas"`
		MatchTrafficWeight bool   `json:"matchTrafficWeight"`
	} `json:"setCanaryScale"`
	SetHeaderRoute *SetHeaderRoute `json:"setHeaderRoute"`
	SetMirrorRoute *SetMirrorRoute `json:"setMirrorRoute"`
	Experiment     *struct {
		Templates []experimentTemplate `json:"templates"`
	} `json:"experiment"`
	Analysis *struct{} `json:"analysis"`
	Plugin   *Named    `json:"plugin"`
}

type experimentTemplate = struct {
	Name    string `json:"name"`
	SpecRef string `json:"specRef"`
	Weight  *int32 `json:"weight"`
	Service Named  `json:"service"`
}

// SetHeaderRoute sets a header route, or with no Match removes it.
type SetHeaderRoute struct {
	Name  string        `json:"name"`
	Match []headerMatch `json:"match"`
}

type headerMatch = struct {
	HeaderName  string      `json:"headerName"`
	HeaderValue StringMatch `json:"headerValue"`
}

// SetMirrorRoute sets a mirror route, or with no Match removes it.
type SetMirrorRoute struct {
	Name       string        `json:"name"`
	Match      []mirrorMatch `json:"match"`
	Percentage *int32        `json:"percentage"`
}

type mirrorMatch = struct {
	Method  *StringMatch           `json:"method"`
	Path    *StringMatch           `json:"path"`
	Headers map[string]StringMatch `json:"headers"`
}

// StringMatch is Argo's string test; exactly one field must be set.
type StringMatch struct {
	Exact  string `json:"exact"`
	Prefix string `json:"prefix"`
	Regex  string `json:"regex"`
}

// maxStepWords bounds each part of a step's description, which holds names of any length.
const maxStepWords = 100

// String describes a step in a few words.
func (s Step) String() string {
	var parts []string
	if s.SetWeight != nil {
		parts = append(parts, fmt.Sprintf("setWeight %d", *s.SetWeight))
	}
	switch scale := s.SetCanaryScale; {
	case scale == nil:
	case scale.Replicas != nil:
		parts = append(parts, fmt.Sprintf("setCanaryScale replicas %d", *scale.Replicas))
	case scale.Weight != nil:
		parts = append(parts, fmt.Sprintf("setCanaryScale weight %d", *scale.Weight))
	default:
		parts = append(parts, "setCanaryScale matchTrafficWeight")
	}
	if route := s.SetHeaderRoute; route != nil {
		parts = append(parts, describeRouteStep("setHeaderRoute", route.Name, len(route.Match)))
	}
	if route := s.SetMirrorRoute; route != nil {
		parts = append(parts, describeRouteStep("setMirrorRoute", route.Name, len(route.Match)))
	}
	if s.Pause != nil {
		parts = append(parts, "pause "+string(s.Pause.Duration))
	}
	if s.Experiment != nil {
		parts = append(parts, "experiment")
	}
	if s.Analysis != nil {
		parts = append(parts, "analysis")
	}
	if s.Plugin != nil {
		parts = append(parts, "plugin "+s.Plugin.Name)
	}
	for i, part := range parts {
		parts[i] = strings.TrimSpace(limit.Clip(part, maxStepWords))
	}
	return cmp.Or(strings.Join(parts, ", "), "nothing")
}

func describeRouteStep(kind, name string, matches int) string {
	if matches == 0 {
		return "remove route " + name
	}
	return kind + " " + name
}
