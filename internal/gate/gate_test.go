package gate

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func at(seconds int) time.Time { return noon.Add(time.Duration(seconds) * time.Second) }

// halfway is at a setWeight step on two gateways, with all its pods.
func halfway() *traffic.State {
	return &traffic.State{
		Steps: []string{"setWeight 50", "pause"}, MinProxies: 1,
		Served: []traffic.Placement{{Gateway: "edge"}, {Gateway: "mesh"}},
		Asked:  []traffic.Share{{Group: "v2", Weight: 50}, {Group: "v1", Weight: 50}},
		Revisions: []traffic.Revision{
			{Group: "v2", Hash: "v2", Role: traffic.Canary, Pods: 2, Ready: 2},
			{Group: "v1", Hash: "v1", Role: traffic.Stable, Pods: 4, Ready: 4},
		},
		Next: &traffic.Next{Move: traffic.EndWeightStep, Weight: 50, CanaryPods: 2, StablePods: 2},
	}
}

// stream is GATEWAY/ID, opened an hour ago, heard just now and up to date, but for the changes.
func stream(name string, changes ...func(*xds.ProxyState)) xds.ProxyState {
	p := xds.ProxyState{Connected: true, Opened: at(-3600), Heard: noon}
	p.Gateway, p.ID, _ = strings.Cut(name, "/")
	for _, change := range changes {
		change(&p)
	}
	return p
}

func slow(p *xds.ProxyState)  { p.Behind = 1 }
func lost(p *xds.ProxyState)  { p.Connected, p.Until = false, at(15) }
func keeps(p *xds.ProxyState) { p.Keeps = true }
func rejects(p *xds.ProxyState) {
	p.Rejected = []xds.Rejection{{Resource: "table t", Reason: "no"}}
}

// ofTheLastRelease has none of the times.
func ofTheLastRelease(p *xds.ProxyState) {
	p.Opened, p.Heard, p.Until = time.Time{}, time.Time{}, time.Time{}
}

func opened(seconds int) func(*xds.ProxyState) {
	return func(p *xds.ProxyState) { p.Opened = at(seconds) }
}

func heard(seconds int) func(*xds.ProxyState) {
	return func(p *xds.ProxyState) { p.Heard = at(seconds) }
}

type streams = []xds.ProxyState

func TestJudge(t *testing.T) {
	edge, mesh := stream("edge/a"), stream("mesh/m")
	canaryReady := func(n int) func(*traffic.State) {
		return func(s *traffic.State) { s.Revisions[0].Ready = n }
	}
	brokenStable := func(s *traffic.State) { s.Revisions[1].Ready = 0 }
	for name, c := range map[string]struct {
		// a and b are the streams of two replicas.
		a, b   streams
		state  func(*traffic.State)
		facts  func(*Facts)
		want   []string
		warned []input.Code
	}{
		"all have it":                       {a: streams{edge}, b: streams{mesh}},
		"another gateway's proxy is behind": {a: streams{edge, mesh}, b: streams{stream("other/x", slow)}},
		"one is behind on each gateway and replica": {
			a: streams{stream("edge/a", slow)}, b: streams{stream("mesh/m", slow)},
			want: []string{"Unacknowledged proxies a, m, no time limit"},
		},
		"one rejects and one is silent": {
			a: streams{stream("edge/a", slow), mesh}, b: streams{stream("edge/b", rejects)},
			want: []string{"Rejected proxy b, no time limit", "Unacknowledged proxy a, no time limit"},
		},
		"one id on two gateways is two proxies": {
			a: streams{stream("edge/x", lost)}, b: streams{stream("mesh/x"), edge},
			want: []string{"ProxyLost proxy x, 12:00:15"},
		},

		"lost before the step":               {a: streams{edge, mesh, stream("edge/b", lost)}, want: []string{"ProxyLost proxy b, 12:00:15"}},
		"lost after the step":                {a: streams{edge, mesh, stream("edge/b", lost, keeps)}},
		"lost, and found on another replica": {a: streams{mesh, stream("edge/a", lost)}, b: streams{stream("edge/a", opened(-1))}},
		"lost twice, and only the later stream had it": {
			a: streams{edge, mesh, stream("edge/b", lost)}, b: streams{stream("edge/b", opened(-9), lost, keeps)},
		},
		"half open on another replica":  {a: streams{mesh, stream("edge/a", slow, heard(-20))}, b: streams{stream("edge/a", opened(-10))}},
		"half open on the same replica": {a: streams{mesh, stream("edge/a", slow, heard(-20)), stream("edge/a", opened(-10))}},
		"half open, and the newer stream is lost": {
			a: streams{mesh, edge, stream("edge/b", slow, heard(-20))}, b: streams{stream("edge/b", opened(-10), lost, keeps)},
		},
		"the newer stream is behind": {
			a: streams{mesh, stream("edge/a", heard(-20))}, b: streams{stream("edge/a", opened(-10), slow)},
			want: []string{"Unacknowledged proxy a, no time limit"},
		},
		"twins": {
			a: streams{mesh, stream("edge/a", slow)}, b: streams{stream("edge/a", opened(-10))},
			want: []string{"Unacknowledged proxy a, no time limit"}, warned: []input.Code{DuplicateProxyID},
		},
		"twins count as two": {
			a: streams{mesh, edge}, b: streams{stream("edge/a", opened(-10))},
			state: func(s *traffic.State) { s.MinProxies = 3 }, warned: []input.Code{DuplicateProxyID},
		},
		"one stream at two addresses counts once": {
			a: streams{mesh, edge}, b: streams{mesh, edge},
			state: func(s *traffic.State) { s.MinProxies = 3 }, want: []string{"TooFewProxies gateway edge, mesh, no time limit"},
		},
		"the last release does not say which stream is alive": {
			a: streams{mesh, stream("edge/a", slow, ofTheLastRelease)}, b: streams{stream("edge/a", opened(-10))},
			want: []string{"Unacknowledged proxy a, no time limit"},
		},
		"the last release does not say what a lost proxy has": {
			a: streams{mesh, edge, stream("edge/b", lost, ofTheLastRelease)}, want: []string{"ProxyLost proxy b, no time limit"},
		},

		"a gateway has no proxy": {a: streams{edge}, warned: []input.Code{GatewayWithoutProxy}},
		"a gateway has too few for its own minProxies": {
			a: streams{edge, stream("edge/b")}, b: streams{mesh, stream("edge/c")},
			state: func(s *traffic.State) { s.Served[1].MinProxies, s.MinProxies = 2, 2 },
			want:  []string{"TooFewProxies gateway mesh, no time limit"},
		},
		"an error holds and a warning does not": {
			a: streams{edge}, b: streams{mesh},
			state: func(s *traffic.State) {
				s.Problems = []input.Problem{{Code: "Mild", Severity: input.Warning}, {Code: "GatewayWithheld", Severity: input.Error}}
			},
			want: []string{"Problem GatewayWithheld, no time limit"},
		},

		"a stale replica has a proxy": {
			a: streams{edge}, b: streams{mesh}, facts: func(f *Facts) { f.Replicas[1].Rollout = nil },
			want: []string{"ReplicaStale replica B, no time limit"},
		},
		"a stale replica's proxy has moved": {
			a: streams{edge, stream("mesh/m", opened(-1))}, b: streams{stream("mesh/m", lost)}, facts: func(f *Facts) { f.Replicas[1].Rollout = nil },
		},
		"a stale replica's proxy has found no other": {
			a: streams{edge, mesh}, b: streams{stream("edge/b", lost, keeps)}, facts: func(f *Facts) { f.Replicas[1].Rollout = nil },
			want: []string{"ReplicaStale replica B, no time limit"},
		},
		"no replica has the version": {
			facts: func(f *Facts) { f.Replicas = []Replica{{Address: "A"}, {Address: "B", Err: errors.New("refused")}} },
			want:  []string{"NoReplica rollout-xds, no time limit"},
		},
		"one replica has yet to see the canary's pod": {
			a: streams{edge}, b: streams{mesh}, facts: func(f *Facts) { canaryReady(0)(f.Replicas[1].Rollout) },
			want: []string{"NoReadyPod revision v2, no time limit"},
		},

		"the canary is growing": {a: streams{edge, mesh}, state: canaryReady(1), want: []string{"CanaryShort revision v2, no time limit"}},
		"Argo means to start no canary pod": {
			a: streams{edge, mesh},
			state: func(s *traffic.State) {
				canaryReady(0)(s)
				s.Next.CanaryPods, s.Managed = 0, []traffic.ManagedRoute{{Name: "beta"}}
			},
		},
		"stable is broken": {a: streams{edge, mesh}, state: brokenStable, want: []string{"StableShort revision v1, --max-hold"}},
		"stable is broken, and the clock runs": {
			a: streams{stream("edge/a", slow), mesh}, state: brokenStable, facts: func(f *Facts) { f.Notice.Deadline = at(30) },
			want: []string{"Unacknowledged proxy a, no time limit", "StableShort revision v1, 12:00:30"},
		},
		"stable is broken, and the time is up": {a: streams{edge, mesh}, state: brokenStable, facts: func(f *Facts) { f.Notice.Deadline = at(-1) }},

		"a header step expires": {
			a: streams{stream("edge/a", slow), mesh, stream("edge/b", lost)}, state: func(s *traffic.State) { s.Next.Move = traffic.EndRouteStep },
			facts: func(f *Facts) { f.Notice.Deadline = at(30) },
			want:  []string{"Unacknowledged proxy a, 12:00:30", "ProxyLost proxy b, 12:00:15"},
		},
		"a promotion does not": {
			a: streams{stream("edge/a", slow), mesh}, state: func(s *traffic.State) { s.Next.Move = traffic.Promote },
			want: []string{"Unacknowledged proxy a, no time limit"},
		},
		"but one with no steps does": {
			a: streams{stream("edge/a", slow), mesh}, state: func(s *traffic.State) { s.Next.Move, s.Steps = traffic.Promote, nil },
			want: []string{"Unacknowledged proxy a, --max-hold"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			facts := Facts{Fleet: NewFleet(append(append(streams{}, c.a...), c.b...)), Now: noon}
			for i, own := range []streams{c.a, c.b} {
				state := halfway()
				if c.state != nil {
					c.state(state)
				}
				facts.Replicas = append(
					facts.Replicas,
					Replica{Address: "AB"[i : i+1], InSync: true, Rollout: state, Streams: Streams(own)},
				)
			}
			if c.facts != nil {
				c.facts(&facts)
			}
			verdict := Judge(facts)
			var got []string
			for _, r := range verdict.Reasons {
				limit := strings.TrimPrefix(r.Text, r.Cause+"; "+r.WayOut+"; ")
				limit = strings.NewReplacer(" while it is connected", "", "expires at 2030-01-01T", "", "Z", "", "expires after the plugin's ", "").
					Replace(limit)
				got = append(got, fmt.Sprintf("%s %s, %s", r.Type, r.Subject, limit))
				if r.Cause == "" || r.WayOut == "" {
					t.Errorf("no cause or no way out: %+v", r)
				}
			}
			var warned []input.Code
			for _, p := range verdict.Warnings {
				warned = append(warned, p.Code)
			}
			if diff := cmp.Diff(c.want, got) + cmp.Diff(c.warned, warned); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAHoldHasLapsedOnlyIfItsProxyNeverTurnedUp(t *testing.T) {
	before := streams{stream("edge/a", slow), stream("edge/b", lost)}
	held := Judge(
		Facts{Replicas: []Replica{{Rollout: halfway(), Streams: Streams(before)}}, Fleet: NewFleet(before)},
	).Reasons
	if got := Causes(NewFleet(streams{stream("edge/a")}).Lapsed(held)); got != "lost the connection to proxy b" {
		t.Errorf("with b gone: %q", got)
	}
	if got := NewFleet(streams{stream("edge/a"), stream("edge/b")}).Lapsed(held); got != nil {
		t.Errorf("with b back: %v", got)
	}
}
