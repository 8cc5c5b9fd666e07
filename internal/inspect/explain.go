package inspect

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/snapshot"
)

// Explanation says where a request goes on each listener that could take it.
type Explanation struct {
	Answers []Answer `json:"answers"`
	Notes   []string `json:"notes,omitempty"`
	// Problems are those of the manifests or, from a server, of the Rollouts on the request's way.
	Problems []rollout.Problem `json:"problems"`
}

// Answer is what one listener does with a request.
type Answer struct {
	Gateway string `json:"gateway"`
	Port    uint32 `json:"port"`
	// Host is the name or wildcard that fits.
	Host string `json:"host"`
	// Passed are the routes that were tried first, and Route is the one that matches, if any.
	Passed []Passed       `json:"passed,omitempty"`
	Route  *rollout.Route `json:"route,omitempty"`
	// Status is set when the proxy itself answers.
	Status uint32 `json:"status,omitempty"`
	// Path is what the backend is asked for, or where a redirect leads.
	Path    string   `json:"path,omitempty"`
	Targets []Target `json:"targets,omitempty"`
	Copies  []Target `json:"copies,omitempty"`
}

// Passed is a route that does not match.
type Passed struct {
	Route  string `json:"route"`
	Reason string `json:"reason"`
}

// Target is a cluster that gets a share of such requests. With no Cluster, that share answers 500.
type Target struct {
	Cluster rollout.Cluster `json:"cluster"`
	Percent float64         `json:"percent"`
	Role    rollout.Role    `json:"role,omitempty"`
	Version string          `json:"version,omitempty"`
	Ready   int             `json:"ready"`
}

// Server is what an explanation reads of a running server, or of a scene.
type Server interface {
	Ready() bool
	Gateways() []rollout.Gateway
	Plan(gateway string) rollout.Plan
	Rollout(rollout.ID) *rollout.State
	Settings(gateway string) snapshot.Settings
}

func (s *scene) Ready() bool                          { return true }
func (s *scene) Rollout(id rollout.ID) *rollout.State { return s.State(id) }

func (s *scene) Settings(gateway string) snapshot.Settings { return s.in.settings.Gateway(gateway) }

// Explain follows a request through the manifests at one stage.
func (in *Input) Explain(r Request, stage Stage) (Explanation, error) {
	s, err := in.at(stage)
	if err != nil {
		return Explanation{}, err
	}
	e, err := explain(s, r)
	e.Problems = in.locate(s.problems())
	return e, err
}

// ExplainPath is the admin API's route.
const ExplainPath = "/v1/explain"

// Query is the request as ExplainPath takes it.
func (r Request) Query() url.Values {
	return url.Values{"url": {r.URL}, "method": {r.Method}, "header": r.Headers}
}

// Mount lets the admin API explain what the server serves now.
func Mount(api *admin.Server, server Server) {
	api.Handle("GET "+ExplainPath, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if !server.Ready() {
			admin.WriteError(w, http.StatusServiceUnavailable, "this replica is not in sync with its source of objects")
		} else if e, err := explain(server, Request{query.Get("method"), query.Get("url"), query["header"]}); err != nil {
			admin.WriteError(w, http.StatusBadRequest, err.Error())
		} else {
			admin.WriteJSON(w, e)
		}
	}))
}

// explain answers for each listener that has the host, and whose port and scheme fit the URL best.
// A URL need not fit at all: a load balancer may stand between.
func explain(server Server, r Request) (Explanation, error) {
	q, err := r.parse()
	if err != nil {
		return Explanation{}, err
	}
	e := Explanation{Answers: []Answer{}, Notes: q.notes, Problems: []rollout.Problem{}}
	var hosts []string
	var met []rollout.ID
	var gatewayNotes []string
	best := 0
	for _, g := range server.Gateways() {
		plan := server.Plan(g.Name)
		for _, l := range plan.Listeners {
			name, routes, others := hostFor(plan, l.Port, q.host)
			hosts = append(hosts, others...)
			if q.unescaped {
				// The redirect comes before any host is looked up.
				name = cmp.Or(name, "*")
			}
			fit := q.fit(l)
			if name == "" || fit < best {
				continue
			} else if fit > best {
				best = fit
				e.Answers = nil
				met = nil
				gatewayNotes = nil
			}
			a := Answer{Gateway: g.Name, Port: l.Port, Host: name}
			forwarded, notes := q.forwardedBy(g.Name, l, server.Settings(g.Name))
			gatewayNotes = append(gatewayNotes, notes...)
			if q.tls && len(l.TLS) == 0 {
				gatewayNotes = append(gatewayNotes, fmt.Sprintf("port %d of gateway %s has no TLS, so this is the answer behind a balancer that ends it", l.Port, g.Name))
			}
			a.follow(forwarded, routes)
			if a.Route != nil {
				a.resolve(server, plan)
				met = append(met, a.Route.Rollout)
			}
			e.Answers = append(e.Answers, a)
			if g.Withheld {
				gatewayNotes = append(gatewayNotes, "gateway "+g.Name+" is withheld: its proxies keep the routes that they had")
			}
		}
	}
	e.Notes = append(e.Notes, slices.Compact(gatewayNotes)...)
	if len(e.Answers) == 0 {
		note := fmt.Sprintf("no gateway serves the host %q, so the answer is 404", q.host)
		if near := rollout.Nearest(q.host, hosts); near != "" {
			note += fmt.Sprintf("; did you mean %q?", near)
		}
		e.Notes = slices.Insert(e.Notes, 0, note)
	}
	slices.SortFunc(met, rollout.ID.Compare)
	for _, id := range slices.Compact(met) {
		if state := server.Rollout(id); state != nil {
			e.Notes, e.Problems = append(e.Notes, notesOn(state)...), append(e.Problems, state.Problems...)
		}
	}
	return e, nil
}

func (q *request) fit(l rollout.Listener) int {
	port := uint32(80)
	if q.tls {
		port = 443
	}
	switch {
	case l.Port == q.port:
		return 3
	case q.tls != (len(l.TLS) > 0):
		return 0
	case l.Port == port:
		return 2
	}
	return 1
}

// hostFor finds the most specific host that fits a name, or else lists the listener's hosts.
func hostFor(plan rollout.Plan, port uint32, wanted string) (best string, routes []rollout.Route, others []string) {
	for _, table := range plan.Tables {
		for _, host := range table.Hosts {
			for _, name := range host.Names {
				suffix, wild := strings.CutPrefix(name, "*")
				switch {
				case table.Port != port:
				case name == wanted:
					return name, host.Routes, nil
				case !wild:
					others = append(others, name)
				case strings.HasSuffix(wanted, suffix) && len(wanted) > len(suffix) && len(name) > len(best):
					best, routes = name, host.Routes
				}
			}
		}
	}
	return best, routes, others
}

// follow tries the routes in order.
func (a *Answer) follow(q *request, routes []rollout.Route) {
	if q.unescaped {
		a.Status, a.Path = http.StatusTemporaryRedirect, q.path+q.query
		return
	}
	for _, route := range routes {
		if reason := q.miss(route.Match); reason != "" {
			a.Passed = append(a.Passed, Passed{route.Name, reason})
			continue
		}
		switch a.Route = &route; {
		case route.Policy.Respond != nil:
			a.Status = route.Policy.Respond.Status
		case route.Policy.Redirect != nil:
			a.Status, a.Path = route.Policy.Redirect.Status, rewritten(route.Policy.Redirect.Path, q.path)
			if !strings.Contains(a.Path, "?") {
				a.Path += q.query
			}
		case len(route.Split) == 0:
			a.Status = http.StatusServiceUnavailable
		default:
			a.Path = rewritten(route.Policy.RewritePath, q.path) + q.query
		}
		return
	}
	a.Status = http.StatusNotFound
}

// resolve says who is behind each cluster of the route.
func (a *Answer) resolve(server Server, plan rollout.Plan) {
	target := func(cluster rollout.Cluster, percent float64) Target {
		t := Target{Cluster: cluster, Percent: percent}
		if i, ok := slices.BinarySearchFunc(plan.Endpoints, cluster, func(e rollout.Endpoints, c rollout.Cluster) int { return cmp.Compare(e.Cluster, c) }); ok {
			t.Ready = len(plan.Endpoints[i].Ready)
		}
		parts, _ := cluster.Parts()
		if state := server.Rollout(parts.Owner.ID); state != nil && parts.Owner.Kind == rollout.KindRollout {
			if i := slices.IndexFunc(state.Revisions, func(r rollout.Revision) bool { return r.Group == parts.Group }); i >= 0 {
				t.Role, t.Version = state.Revisions[i].Role, state.Revisions[i].Version
			}
		}
		return t
	}
	var total float64
	for _, d := range a.Route.Split {
		total += float64(d.Weight)
	}
	for _, d := range a.Route.Split {
		a.Targets = append(a.Targets, target(d.Cluster, 100*float64(d.Weight)/total))
	}
	for _, m := range a.Route.Mirrors {
		a.Copies = append(a.Copies, target(m.Cluster, m.Percent))
	}
}

// notesOn gives the reasons that lie in a Rollout's state, not in its routes.
func notesOn(s *rollout.State) []string {
	var notes []string
	switch {
	case s.Aborted:
		notes = append(notes, "it is aborted, so it has no header or mirror route")
	case s.Promoted && len(s.Steps) > 0:
		notes = append(notes, "no update is under way, so no step applies")
	case s.Step < len(s.Steps):
		notes = append(notes, fmt.Sprintf("it is at step %d/%d: %s", s.Step, len(s.Steps), s.Steps[s.Step]))
	}
	if !slices.Equal(s.Asked, s.Split) {
		notes = append(notes, "a revision has no ready pod, so another takes its share")
	}
	for _, m := range s.Managed {
		if !m.Live {
			notes = append(notes, fmt.Sprintf("route %q is left out until the canary has a ready pod", m.Name))
		}
	}
	notes = append(notes, s.Notes...)
	for i, note := range notes {
		notes[i] = fmt.Sprintf("Rollout %s: %s", s.ID, note)
	}
	return notes
}
