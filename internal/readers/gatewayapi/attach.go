package gatewayapi

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"k8s.io/utils/ptr"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/age"
	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// hostAndKind is the key of the routes of one kind on one host.
type hostAndKind struct {
	hostKey
	kind input.Kind
}

// attachment is only what serveHost needs to know of a route. Most edits leave it as it is, and so rerun no serveHost.
type attachment struct {
	age.Age
	variant     string
	hasCatchAll bool
	hasNoRules  bool
	// precision is for forwardHost.
	precision int
}

func oldestFirst(a, b attachment) int { return age.OldestFirst(a.Age, b.Age) }

// attachJob is the state of one run of attachRoute.
type attachJob struct {
	*reader
	// route is as checked for the parent in hand, and reencrypted is that for its listeners that end TLS.
	route       *checkedRoute
	reencrypted func() *checkedRoute
	// forStatus is the one of those two that the parent's status describes.
	forStatus *checkedRoute
	// attachedTo keeps two parentRefs from attaching the route to one listener twice.
	attachedTo    map[*listener]bool
	addedVariants map[string]bool
}

// attachRoute is the stage that attaches a route to its parents. A route with no parent that we serve is
// another controller's, and raises no Problem.
func (r *reader) attachRoute(ref input.Ref) {
	route := r.routes.One(ref)
	if route == nil {
		return
	}
	job := &attachJob{reader: r, attachedTo: map[*listener]bool{}, addedVariants: map[string]bool{}}
	checked := sync.OnceValue(func() *checkedRoute { return r.checkRoute(route, variation{}) })
	reencrypted := sync.OnceValue(func() *checkedRoute { return r.checkRoute(route, variation{reencrypts: true}) })
	var parents routeStatus
	for i, parent := range route.parents {
		field := jsonfield.Index("spec.parentRefs", i)
		var notAttached *fault
		switch g, o := r.findParent(ref, parent); {
		case g != nil:
			job.route = r.checkedFor(g, checked())
			job.forStatus = job.route
			job.reencrypted = func() *checkedRoute { return r.checkedFor(g, reencrypted()) }
			notAttached = job.attachToParent(field, parent, o)
			if route.forwards() {
				r.passOver(route, notAttached)
			}
			if g.ours {
				parents = append(parents, parentStatus(r.withPoliciesOf(g.ID.String(), job.forStatus), parent, notAttached))
			}
		case isService(parent) && route.forwards():
			r.passOver(route, notOnMesh)
		case isService(parent) && r.Mesh.Exists():
			job.route = checked()
			notAttached = job.attachToService(field, parent)
			parents = append(parents, parentStatus(r.withPoliciesOf(r.Mesh.Name, job.route), parent, notAttached))
			r.passOver(route, notAttached)
		case isService(parent):
			r.passOver(route, noMeshGateway)
		}
		if notAttached != nil {
			r.fail(RouteNotAttached, ref, notAttached)
		}
	}
	if len(parents) > 0 {
		r.routeStatuses.Add(ref, parents)
	}
}

// parentOf gives the object that a parentRef names. It is zero for one of another API group.
func parentOf(child input.Ref, parent gw.ParentReference) input.Ref {
	if ptr.Deref(parent.Group, gw.GroupName) != gw.GroupName {
		return input.Ref{}
	}
	kind := input.Kind(ptr.Deref(parent.Kind, "Gateway"))
	return input.Ref{Kind: kind, ID: referencedID(child, parent.Namespace, parent.Name)}
}

// findParent gives the owner that a route's parentRef names, and its Gateway. Both are nil unless that is served.
func (r *reader) findParent(route input.Ref, parent gw.ParentReference) (*gateway, *owner) {
	return r.findOwner(parentOf(route, parent))
}

func (r *reader) findOwner(ref input.Ref) (*gateway, *owner) {
	switch ref.Kind {
	case input.KindGateway:
		if g := r.gateways.One(ref.ID); g != nil {
			return g, &g.owner
		}
	case input.KindListenerSet:
		if set := r.sets.One(ref.ID); set != nil {
			return r.gateways.One(set.gateway), &set.owner
		}
	}
	return nil, nil
}

// selectsListener tests a parentRef's sectionName and port. One that is left out fits every listener.
func selectsListener(parent gw.ParentReference, l *listener) bool {
	return ptr.Deref(parent.SectionName, l.Name) == l.Name && ptr.Deref(parent.Port, l.Port) == l.Port
}

// attachToParent adds the route to each listener that the parentRef selects and that takes it. If none does,
// it gives the fault of the listener that passed the most tests.
func (job *attachJob) attachToParent(field string, parent gw.ParentReference, o *owner) *fault {
	route := job.route
	var notAllowed, noCommonHost, hostTaken *fault
	attached := false
	for _, l := range o.listeners {
		if !selectsListener(parent, l) {
			continue
		}
		if job.attachedTo[l] {
			attached = true
			continue
		}
		hosts := commonHosts(l.host, route.hosts)
		taken := job.checkOtherKind(field, l, hosts)
		switch {
		case !job.admits(l, route.Ref):
			notAllowed = notAllowedFault(field, l, route.Ref)
		case len(hosts) == 0:
			noCommonHost = noCommonHostFault(field, l)
		case taken != nil:
			hostTaken = taken
		default:
			job.attachToListener(l, hosts)
			attached = true
		}
	}
	if !attached {
		return cmp.Or(hostTaken, noCommonHost, notAllowed, noListenerFault(field, o))
	}
	if hostTaken != nil {
		job.fail(RouteNotAttached, route.Ref, hostTaken)
	}
	return nil
}

func notAllowedFault(field string, l *listener, route input.Ref) *fault {
	cause := fmt.Sprintf("listener %s of %s takes no %s from namespace %s",
		l.Name, l.key.owner, route.Kind, route.Namespace)
	if !slices.Contains(kindsByProtocol[l.Protocol], route.Kind) {
		cause = fmt.Sprintf("listener %s of %s is for %s, which takes no %s", l.Name, l.key.owner, l.Protocol, route.Kind)
	}
	const fix = "see the listener's protocol and allowedRoutes"
	return withReason(gw.RouteReasonNotAllowedByListeners, newFault(field, cause, fix))
}

func noCommonHostFault(field string, l *listener) *fault {
	cause := fmt.Sprintf("no hostname of the route fits %q, that of listener %s of %s",
		l.host, l.Name, l.key.owner)
	const fix = "change the route's hostnames or the listener's"
	return withReason(gw.RouteReasonNoMatchingListenerHostname, newFault(field, cause, fix))
}

func noListenerFault(field string, o *owner) *fault {
	f := newFault(field, fmt.Sprintf("%s has no such listener", o.Ref), "correct sectionName or port")
	if o.Kind == input.KindListenerSet && len(o.listeners) == 0 {
		f = newFault(field, fmt.Sprintf("%s is refused", o.Ref), "see that set's Problem")
	}
	return withReason(gw.RouteReasonNoMatchingParent, f)
}

// checkOtherKind finds an older route of the other kind on one of the hosts, as an HTTPRoute and a GRPCRoute
// cannot share one. Only older routes count, so no job's result depends on what it adds itself.
func (job *attachJob) checkOtherKind(field string, l *listener, hosts []string) *fault {
	// A listener with an empty hostname is refused, and has no host to share.
	if l.host == "" || job.route.forwards() {
		return nil
	}
	otherKind := input.KindGRPCRoute
	if job.route.Kind == input.KindGRPCRoute {
		otherKind = input.KindHTTPRoute
	}
	for _, host := range hosts {
		others := job.attached.Get(hostAndKind{hostKey{l.key, host}, otherKind})
		if len(others) == 0 {
			continue
		}
		oldest := slices.MinFunc(others, oldestFirst)
		if age.OldestFirst(oldest.Age, job.route.Age) >= 0 {
			continue
		}
		cause := fmt.Sprintf("the older %s has the host %q, which an HTTPRoute and a GRPCRoute cannot share",
			oldest.Ref, host)
		const fix = "give gRPC a hostname of its own, or describe both in HTTPRoutes"
		return withReason(gw.RouteReasonNotAllowedByListeners, newFault(field, cause, fix))
	}
	return nil
}

// addRulesOn hands the route's rules to the Planner, as they read on a listener.
func (job *attachJob) addRulesOn(l *listener, route *checkedRoute) attachment {
	a := route.attachmentOn(l)
	if route.reencrypts {
		a.variant = "reencrypted"
	}
	if route.onlyFor != (input.ID{}) {
		a.variant += " on " + route.onlyFor.String()
	}
	if !job.addedVariants[a.variant] {
		job.addedVariants[a.variant] = true
		job.AddRules(readers.RulesID{Source: route.Ref, Variant: a.variant}, route.rulesOn(l))
	}
	return a
}

// attachToListener hands the route's attachments to serveHost.
func (job *attachJob) attachToListener(l *listener, hosts []string) {
	route := job.route
	if route.forwards() && l.endsTLS() {
		route = job.reencrypted()
		job.forStatus = route
	}
	a := job.addRulesOn(l, route)
	for _, host := range hosts {
		at := hostKey{l.key, host}
		if route.forwards() {
			a.precision = route.precision(host)
		}
		job.hosts.Add(at, struct{}{})
		job.attached.Add(hostAndKind{at, job.route.Kind}, a)
	}
	job.routesOnListener.Add(l.key, struct{}{})
	job.attachedTo[l] = true
}

func (r *route) attachmentOn(l *listener) attachment {
	a := attachment{Age: r.Age, hasNoRules: len(r.rules) == 0}
	for _, rule := range r.rules {
		if slices.ContainsFunc(rule.matches, match.TakesAll) {
			a.hasCatchAll = true
		}
		// Only a redirect depends on the listener.
		if rule.policy.Redirect != nil {
			a.variant = fmt.Sprint(l.Protocol, " ", l.Port)
		}
	}
	return a
}

// rulesOn translates the route for the Planner, as one Rule for each match.
func (route *checkedRoute) rulesOn(l *listener) (rules []readers.Rule) {
	for _, rule := range route.checkedRules {
		for _, m := range rule.matches {
			out := readers.Rule{Rank: m.rank, Protected: rule.protected, Forwards: route.forwards()}
			out.BaseRoute = traffic.BaseRoute{
				Source: route.Ref,
				Field:  rule.field,
				Name:   rule.name,
				Match:  m.Match,
				// A refused rule keeps its backends, so that its Problem holds the Rollout behind them.
				Backends: rule.backends,
			}
			if rule.errorStatus != 0 {
				out.Policy = readers.Respond(rule.errorStatus)
			} else {
				out.Policy = rule.policyFor(m)
				out.Mirrors = rule.mirrors
				out.AuthServer = rule.authServer
			}
			if out.Policy.Redirect != nil {
				out.Policy.Redirect, out.OnOwnHost = redirectsOn(l, *out.Policy.Redirect)
			}
			rules = append(rules, out)
		}
	}
	return rules
}
