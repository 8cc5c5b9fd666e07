package gate

import (
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"
)

// up is a replica at an address, with proxies that are up to date.
func up(address, id string, proxies ...string) Replica {
	r := Replica{ID: id, Address: address, InSync: true, Serving: time.Hour, Rollout: halfway()}
	for _, proxy := range proxies {
		r.Streams = append(r.Streams, Stream{ProxyState: stream("edge/" + proxy)})
	}
	return r
}

func dead(address string) Replica   { return Replica{Address: address, Err: syscall.ECONNREFUSED} }
func silent(address string) Replica { return Replica{Address: address, Err: errors.New("no answer")} }

func young(r Replica) Replica {
	r.Serving = time.Second
	return r
}

func cutOff(r Replica) Replica {
	r.InSync = false
	return r
}

func TestTheProxiesOfAReplicaThatIsGoneHoldStepsUntilFoundOrForTheGrace(t *testing.T) {
	type replicas = []Replica
	type round struct {
		second   int
		replicas replicas
		// want starts the doubts or, after "overdue: ", what is no longer waited for.
		want string
	}
	a := up("A", "a1", "p")
	both := round{0, replicas{a, up("B", "b1", "q")}, ""}
	const orphan = "replica B is gone or silent, and no other has its proxy q"
	for name, rounds := range map[string][]round{
		"killed, and its proxy moves": {both,
			{1, replicas{a, dead("B")}, orphan},
			{2, replicas{up("A", "a1", "p", "q"), dead("B")}, ""},
			{60, replicas{up("A", "a1", "p", "q"), dead("B")}, ""},
		},
		"gone from DNS with its proxy": {both,
			{100, replicas{a}, orphan},
			{114, replicas{a}, orphan},
			{115, replicas{a}, ""},
		},
		"cut from the plugin alone": {both,
			{1, replicas{a, silent("B")}, orphan},
			{16, replicas{a, silent("B")}, "overdue: replica B does not answer"},
			{17, both.replicas, ""},
		},
		"refused by a firewall": {both,
			{1, replicas{a, dead("B")}, orphan},
			{16, replicas{a, dead("B")}, "overdue: replica B does not answer"},
			{60, replicas{up("A", "a1", "p", "q"), dead("B")}, ""},
		},
		"restarted unnoticed": {both,
			{1, replicas{a, young(up("B", "b2"))}, orphan},
			{2, replicas{a, young(up("B", "b2", "q"))}, ""},
		},
		"all down for longer than the grace": {both,
			{1, replicas{dead("A"), dead("B")}, "replica A is gone"},
			{60, replicas{dead("A"), dead("B")}, "replica A is gone"},
			{61, replicas{young(up("A", "a2", "p")), dead("B")}, orphan},
			{75, replicas{up("A", "a2", "p"), dead("B")}, "overdue: replica B"},
		},
		"all cut from the API server for longer than the grace": {both,
			{60, replicas{cutOff(up("A", "a1")), cutOff(up("B", "b1"))}, ""},
			{61, replicas{young(a), cutOff(up("B", "b1"))}, "replica A has just started"},
			{66, replicas{up("A", "a1", "p", "q"), cutOff(up("B", "b1"))}, ""},
		},
		"never heard from": {
			{0, replicas{a, dead("B")}, "replica B does not answer (connection refused), and may have proxies"},
			{15, replicas{a, dead("B")}, ""},
		},
		"restarted along with the plugin": {
			{0, replicas{a, young(up("B", "b2"))}, "replica B has just started"},
			{4, replicas{a, up("B", "b2")}, ""},
		},
	} {
		roster := NewRoster(15 * time.Second)
		for _, round := range rounds {
			roster.NotePoll(round.replicas, at(round.second))
			doubts, overdue := roster.Doubts(round.replicas, halfway(), at(round.second))
			got := Causes(doubts)
			if overdue != nil {
				got += "overdue: " + Causes(overdue)
			}
			if (got == "") != (round.want == "") || !strings.HasPrefix(got, round.want) {
				t.Errorf("%s, at %d s: %q, want %q", name, round.second, got, round.want)
			}
		}
	}
}
