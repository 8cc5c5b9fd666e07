package config

import (
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

func TestBackend(t *testing.T) {
	for text, c := range map[string]struct{ want, problem string }{
		"{}":                     {},
		"{balancer: roundRobin}": {},
		"{balancer: leastRequest, slowStart: 30s}": {want: "least request, slow start over 30s"},
		"{hash: {header: X-User}}":                 {want: "a pod by the header x-user"},
		"{hash: {cookie: Cart}}":                   {want: "a pod by the cookie Cart"},
		"{ejectAfter: 0}":                          {want: "no ejection"},
		"{ejectAfter: 20}":                         {want: "ejection after 20 of 502 to 504 in a row"},
		"{maxRequests: 9, idleTimeout: 1s}": {
			want: "from each proxy at most 9 requests, closes idle connections after 1s",
		},

		"leastRequest": {problem: "backend: "},
		"{balancer: LEAST_REQUEST, ejectAfter: 0}": {"no ejection", `balancer: "LEAST_REQUEST" is neither`},
		"{hash: {header: a}, slowStart: 1s}":       {"a pod by the header a", "slowStart: has no effect"},
		"{hash: {header: a b}}":                    {problem: `hash: "a b" is not a valid name`},
		"{hash: {}}":                               {problem: "hash: needs either"},
		"{slowStart: 30}":                          {problem: "slowStart: 30 is not a duration"},
		"{ejectAfter: -1}":                         {problem: "ejectAfter: -1 is negative"},
		"{maxRequests: 0}":                         {problem: "maxRequests: 0 is not from 1"},
		"{maxRequests: 4294967297}":                {problem: "maxRequests: 4294967297 is not from 1"},
		"{idleTimeout: 0s}":                        {problem: "idleTimeout: must be more than 0s"},
		"{ejectAftr: 0}":                           {"no ejection", "ejectAftr: there is no such field"},
		"{}\nslowStart: 1s":                        {problem: "slowStart: there is no such field here"},
	} {
		var problems report.List
		policy := Read(new("backend: "+text), input.TrafficRouting{}, &problems).Backend
		var found string
		for _, p := range problems.Problems {
			found += p.Field + ": " + p.Cause + "\n"
		}
		problemFits := strings.Contains(found, c.problem) && (found == "") == (c.problem == "")
		if policy.Describe() != c.want || !problemFits || policy.Validate() != nil {
			t.Errorf("%s: got %q and %q, want %q and %q", text, policy.Describe(), found, c.want, c.problem)
		}
	}
}
