package plugin

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/xds"
)

type reply = admin.Reply[admin.Answer]

func answerOf(replica string, proxies ...xds.ProxyState) admin.Answer {
	return admin.Answer{
		Replica: admin.Replica{ID: replica, Ready: true, ServingSeconds: 3600},
		Rollout: &rollout.State{MinProxies: 1, Served: []rollout.Placement{{Gateway: "edge"}}},
		Proxies: proxies,
	}
}

// up is a replica at an address, with proxies that are up to date.
func up(address, replica string, ids ...string) reply {
	var proxies []xds.ProxyState
	for _, id := range ids {
		proxies = append(proxies, xds.ProxyState{ID: id, Gateway: "edge", Connected: true})
	}
	return reply{Address: address, Replica: replica, Value: answerOf(replica, proxies...)}
}

func down(address string) reply { return reply{Address: address, Err: errors.New("refused")} }

func young(r reply) reply {
	r.Value.Replica.ServingSeconds = 1
	return r
}

func stale(r reply) reply {
	r.Value.Rollout = nil
	return r
}

func TestTheProxiesOfAReplicaThatIsGoneHoldStepsUntilFoundOrForTheGrace(t *testing.T) {
	type round struct {
		at      time.Duration
		replies replies
		held    string
	}
	const s = time.Second
	both := round{0, replies{up("A", "a1", "p"), up("B", "b1", "q")}, ""}
	const orphan = "replica B is gone or silent, and no other has its proxy q"
	for name, rounds := range map[string][]round{
		"killed, and its proxy moves": {both,
			{1 * s, replies{up("A", "a1", "p"), down("B")}, orphan},
			{2 * s, replies{up("A", "a1", "p", "q"), down("B")}, ""},
		},
		"gone from DNS with its proxy": {both,
			{100 * s, replies{up("A", "a1", "p")}, orphan},
			{114 * s, replies{up("A", "a1", "p")}, orphan},
			{115 * s, replies{up("A", "a1", "p")}, ""},
		},
		"restarted unnoticed": {both,
			{1 * s, replies{up("A", "a1", "p"), young(up("B", "b2"))}, orphan},
			{2 * s, replies{up("A", "a1", "p"), young(up("B", "b2", "q"))}, ""},
		},
		"all down for longer than the grace": {both,
			{1 * s, replies{down("A"), down("B")}, "no replica of rollout-xds has this version of the Rollout (A: refused; B: refused)"},
			{60 * s, replies{down("A"), down("B")}, "no replica"},
			{61 * s, replies{young(up("A", "a2", "p")), down("B")}, orphan},
			{75 * s, replies{up("A", "a2", "p"), down("B")}, ""},
		},
		"never heard from": {
			{0, replies{up("A", "a1", "p"), down("B")}, "replica B does not answer (refused), and may have proxies"},
			{15 * s, replies{up("A", "a1", "p"), down("B")}, ""},
		},
		"restarted along with the plugin": {
			{0, replies{up("A", "a1", "p"), young(up("B", "b2"))}, "replica B has just started"},
			{4 * s, replies{up("A", "a1", "p"), up("B", "b2")}, ""},
		},
		"cut off from the API server": {both,
			{60 * s, replies{up("A", "a1", "p"), stale(up("B", "b1", "q"))}, "replica B, which has proxy q, has not seen this version"},
			{61 * s, replies{up("A", "a1", "p", "q"), stale(up("B", "b1"))}, ""},
		},
		"no proxy": {
			{0, replies{up("A", "a1")}, "no proxy is connected for gateway edge, and minProxies is 1"},
		},
	} {
		start := time.Now()
		r := newReplicas(nil, 2*s, 15*s)
		for _, round := range rounds {
			r.now = func() time.Time { return start.Add(round.at) }
			r.noteRoll(round.replies)
			reasons, _ := r.judge(admin.Question{}, round.replies)
			if got := strings.Join(reasons, "; "); (got == "") != (round.held == "") || !strings.HasPrefix(got, round.held) {
				t.Errorf("%s, at %s: held by %q, want %q", name, round.at, got, round.held)
			}
		}
	}
}
