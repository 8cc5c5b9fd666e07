package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestEachBadRolloutIsAProblemAndTouchesNoOther(t *testing.T) {
	t.Parallel()
	s := startScript(t, lab.EnvoyOptions{}, lab.Rollout{})
	s.Load()
	header := func(name, value string) []string {
		return []string{
			fmt.Sprintf("{setHeaderRoute: {name: header, match: [{headerName: %q, headerValue: %s}]}}", name, value),
		}
	}
	for _, c := range []struct {
		rollout lab.Rollout
		says    string
	}{
		{lab.Rollout{Name: "regex", Steps: header("x-a", `{regex: "(open"}`)}, "(open"},
		{lab.Rollout{Name: "header", Steps: header("two words", "{exact: a}")}, "two words"},
		{lab.Rollout{Name: "host", Host: "no_such/host"}, "no_such/host"},
		{lab.Rollout{Name: "field", Config: "pathPrefx: /a"}, "pathPrefx"},
		{lab.Rollout{Name: "port", Config: "port: nope"}, "nope"},
		{lab.Rollout{Name: "rival", Host: "app.default.test"}, "default/app"},
	} {
		r := c.rollout
		r.Status = splitAt(0, "a", 50, "b", 50)
		s.files.Write(
			r.Name+".yaml",
			r.YAML(),
			lab.StartBackend(t, "a").Pod("default", r.Name, "a"),
			lab.StartBackend(t, "b").Pod("default", r.Name, "b"),
		)
		s.files.Replica.AwaitStatus(t, "default/"+r.Name, "error", c.says)
		s.files.Replica.AwaitLog(c.says)
	}
	s.addPod("v2")
	s.write(promotedTo("v2"))
	s.Await(lab.All("v2"))
	s.Host("regex.default.test").Await(lab.Split{"a": 50, "b": 50})
}

func TestAFileThatDoesNotParseKeepsItsObjects(t *testing.T) {
	t.Parallel()
	s := startScript(t, lab.EnvoyOptions{}, lab.Rollout{})
	s.Load()
	s.files.Write("app.yaml", "kind: Rollout\nmetadata:\n\tname: app\n")
	s.files.Replica.AwaitStatus(t, "", "app.yaml:3")
	s.Expect(lab.All("v1"))
	s.addPod("v2")
	s.write(promotedTo("v2"))
	s.Await(lab.All("v2"))
}

func TestAProxyOfAnUnknownGatewayGetsNothingAndIsShown(t *testing.T) {
	t.Parallel()
	s := startScript(t, lab.EnvoyOptions{}, lab.Rollout{})
	stray := s.files.Replica.StartEnvoy(t, lab.EnvoyOptions{ID: "stray", Gateway: "no-such-gateway", NoWait: true})
	s.files.Replica.AwaitStatus(t, "", "stray", "no-such-gateway", "no gateway of this name")
	s.write(promotedTo("v1"))
	if dump := stray.Get(
		t,
		"/config_dump",
	); strings.Contains(dump, "dynamic_listeners") ||
		strings.Contains(dump, "dynamic_active_clusters") {
		t.Errorf("the stray proxy got config:\n%s", dump)
	}
}

func TestSIGTERMStopsTheServerAndNotTheTraffic(t *testing.T) {
	t.Parallel()
	s := startScript(t, lab.EnvoyOptions{}, lab.Rollout{})
	load := s.Load()
	s.files.Replica.Get(t, "/healthz")
	if status := s.files.Replica.Stop(); status != 0 {
		t.Errorf("exit status %d", status)
	}
	load.More(10)
	if got := s.Host("other.test").Send().Status; got != http.StatusNotFound {
		t.Errorf("an unknown host got %d", got)
	}
}
