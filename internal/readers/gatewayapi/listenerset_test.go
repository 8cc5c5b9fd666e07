package gatewayapi

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const (
	ownHTTP = "{name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}"
	allWell = "Accepted Programmed ResolvedRefs"
)

var edgeAddress = labelled("default", "envoy", "spec: {clusterIP: 10.0.0.1}")

func gatewayAllowing(namespaces, listeners string) string {
	const spec = "gatewayClassName: ours, allowedListeners: {namespaces: {%s}}, listeners: [%s]"
	return object("Gateway", "edge", fmt.Sprintf(spec, namespaces, listeners))
}

var sharedGateway = gatewayAllowing("from: All", ownHTTP)

func setWith(id, listeners string) string {
	return object("ListenerSet", id, "parentRef: {name: edge, namespace: default}, listeners: ["+listeners+"]")
}

func plainOn(name, host string) string {
	return fmt.Sprintf("{name: %s, port: 80, protocol: HTTP, hostname: %q}", name, host)
}

// routeOnSet answers by itself, and so needs no Service.
func routeOnSet(id, parent string) string {
	const rules = "rules: [{filters: [{type: RequestRedirect, requestRedirect: {}}]}]"
	return object("HTTPRoute", id, "parentRefs: [{kind: ListenerSet, "+parent+"}], "+rules)
}

func attachedSets(r *reading) *int32 { return r.statusOf("edge").(gatewayStatus).AttachedListenerSets }

func (r *reading) statusOf(name string) wantedStatus {
	i := slices.IndexFunc(r.statuses, func(s status) bool { return s.doc.Name == name })
	if i < 0 {
		return nil
	}
	return r.statuses[i].want
}

func TestAllowedListeners(t *testing.T) {
	for namespaces, allowed := range map[string][]string{
		"":           nil,
		"from: None": nil,
		"from: Same": {"default"},
		"from: All":  {"default", "red", "blue"},
		"from: Selector, selector: {matchLabels: {open: 'y'}}": {"red"},
	} {
		manifests := []string{
			gatewayAllowing(namespaces, ownHTTP), edgeAddress,
			"{apiVersion: v1, kind: Namespace, metadata: {name: red, labels: {open: 'y'}}}",
		}
		teams := []string{"default", "red", "blue"}
		for _, team := range teams {
			manifests = append(manifests, setWith(team+"/"+team, plainOn("l", team+".test")))
			manifests = append(manifests, routeOnSet(team+"/to-"+team, "name: "+team))
		}
		r := read(t, manifests...)
		for _, team := range teams {
			want := []string{"", "!Accepted:NotAllowed !Programmed:NotAllowed", "!Accepted:NoMatchingParent ResolvedRefs"}
			if slices.Contains(allowed, team) {
				want = []string{"to-" + team + "[0]", "Accepted Programmed", "Accepted ResolvedRefs"}
			}
			got := []string{hosts(r)["80/"+team+".test"], conditions(t, r)[team], conditions(t, r)["to-"+team]}
			same(t, team+" with "+namespaces, got, want)
		}
		var count *int32
		if allowed != nil {
			count = new(int32(len(allowed)))
		}
		same(t, "attached with "+namespaces, attachedSets(r), count)
	}
}

func TestPrecedenceAmongListenerSets(t *testing.T) {
	r := read(t, edgeAddress, gatewayAllowing("from: All", plainOn("own", "own.test")),
		createdIn(2001, setWith("z/oldest", plainOn("a", "own.test")+","+plainOn("b", "age.test"))),
		// A dash sorts before a slash, so team-a/first goes before team/second.
		createdIn(2002, setWith("team-a/first", plainOn("c", "age.test")+","+plainOn("d", "name.test"))),
		createdIn(2002, setWith("team/second", plainOn("e", "name.test"))))
	same(t, "hosts", hosts(r), map[string]string{
		"80/own.test": "edge[0]=404", "80/age.test": "oldest[1]=404", "80/name.test": "first[1]=404",
	})
	const lost = "!Accepted:HostnameConflict !Programmed:HostnameConflict ResolvedRefs Conflicted:HostnameConflict"
	same(t, "conditions", conditions(t, r), map[string]string{
		"ours": "Accepted", "edge": "Accepted Programmed", "own (0)": allWell,
		"oldest": "Accepted:ListenersNotValid Programmed", "a (0)": lost, "b (0)": allWell,
		"first": "Accepted:ListenersNotValid Programmed", "c (0)": lost, "d (0)": allWell,
		"second": "!Accepted:ListenersNotValid !Programmed:ListenersNotValid", "e (0)": lost,
	})
	same(t, "attached", *attachedSets(r), 2)
}

// The bad set is the oldest, and names the other team's host wherever it can.
func TestABadListenerSetChangesNothingElse(t *testing.T) {
	others := []string{
		sharedGateway, httpRoute("r", "rules: [{"+toWeb+"}]"), secret("good", "cert", p256, p256, "a.test"),
		secret("bad", "cert", p256, p256, "a.test"),
		"{apiVersion: v1, kind: Secret, metadata: {namespace: bad, name: junk}, stringData: {tls.crt: a, tls.key: b}}",
		createdIn(2002, setWith("good/good", "{name: l, hostname: a.test, "+https+"}")), routeOnSet("good/g", "name: good"),
	}
	before := read(t, others...)
	same(t, "hosts", hosts(before), map[string]string{"80/*": "r[0]", "443/a.test": "g[0]"})
	const onHost = "hostname: a.test, port: 443, protocol: HTTPS, tls: "
	const certificateRef = " spec.listeners[0].tls.certificateRefs[0]"
	for listener, problem := range map[string]string{
		"port: 80, protocol: HTTPS, tls: {certificateRefs: [{name: cert}]}": "ListenerRefused spec.listeners[0].protocol",

		"port: 80, protocol: TCP":                                     "ListenerRefused spec.listeners[0].protocol",
		"port: 80, protocol: HTTP":                                    "ListenerRefused spec.listeners[0].hostname",
		"port: 443, protocol: HTTP":                                   "ListenerRefused spec.listeners[0].port",
		"port: 443, protocol: TLS, tls: {mode: Passthrough}":          "ListenerRefused spec.listeners[0].port",
		"port: 9902, protocol: HTTP":                                  "ListenerRefused spec.listeners[0].port",
		"port: 70000, protocol: HTTP":                                 "ListenerRefused spec.listeners[0].port",
		"port: 80, protocol: HTTP, hostname: a_b":                     "ListenerRefused spec.listeners[0].hostname",
		"hostname: a.test, waf: strict, " + https:                     "ListenerRefused spec.listeners[0].waf",
		"hostname: a.test, allowedRoutes: 7, " + https:                "ListenerSetRefused spec",
		onHost + "{certificateRefs: [{name: gone}]}":                  "CertificateRefInvalid" + certificateRef,
		onHost + "{certificateRefs: [{name: junk}]}":                  "CertificateRefInvalid" + certificateRef,
		onHost + "{certificateRefs: [{namespace: good, name: cert}]}": "RefNotPermitted" + certificateRef,
	} {
		r := read(t, append(others, createdIn(2001, setWith("bad/bad", "{name: b, "+listener+"}")))...)
		same(t, listener, slices.Compact(problems(r)), []string{problem})
		same(t, listener, r.Gateways[0].Listeners, before.Gateways[0].Listeners)
		same(t, listener, r.Gateways[0].Withheld, false)
		same(t, listener, hosts(r), hosts(before))
		same(t, listener, r.statusOf("edge"), before.statusOf("edge"))
		same(t, listener, r.statusOf("good"), before.statusOf("good"))
		if got := conditions(t, r)["bad"]; !strings.HasPrefix(got, "!Accepted") {
			t.Errorf("%s: the set is %s", listener, got)
		}
	}
}

func TestThePortsThatASetMayUse(t *testing.T) {
	for _, c := range []struct {
		own, listener string
		offset        uint32
		served        bool
	}{
		{"port: 8080, protocol: HTTP", "port: 8080, protocol: HTTP", 0, true},
		{"port: 8080, protocol: HTTP", "port: 8081, protocol: HTTP", 0, false},
		{"port: 8080, protocol: TCP", "port: 8080, protocol: HTTP", 0, false},
		{"port: 8080, protocol: HTTP", https, 0, false},
		{"port: 8080, protocol: HTTP", https, 10000, true},
		{"port: 80, protocol: HTTP", https, 0, true},
		{https, "port: 80, protocol: HTTP", 0, true},
		{"port: 443, protocol: HTTP", https, 0, false},
		{"port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: gone}]}", https, 0, true},
	} {
		r := readWith(t, Options{PortOffset: c.offset}, cert, edgeAddress,
			gatewayAllowing("from: All", "{name: own, "+c.own+"}"), setWith("s", "{name: l, hostname: a.test, "+c.listener+"}"))
		same(t, fmt.Sprint(c), conditions(t, r)["s"] == "Accepted Programmed", c.served)
	}
}

func TestASetsGrantsAreItsOwn(t *testing.T) {
	const listener = "{name: %s, hostname: %[1]s.test, port: 443, protocol: HTTPS, " +
		"tls: {certificateRefs: [{name: cert, namespace: vault}]}}"
	id := input.ID{Namespace: "vault", Name: "cert"}
	for kind, host := range map[string]string{"Gateway": "own.test", "ListenerSet": "set.test"} {
		from := "from: [{group: gateway.networking.k8s.io, namespace: default, kind: " + kind + "}]"
		r := read(t, secret("vault", "cert", p256, p256, "a.test"),
			object("ReferenceGrant", "vault/g", from+", to: [{group: '', kind: Secret}]"),
			gatewayAllowing("from: All", fmt.Sprintf(listener, "own")), setWith("s", fmt.Sprintf(listener, "set")))
		same(t, kind, r.Gateways[0].Listeners[0].TLS, []traffic.TLSServer{{Name: host, Secrets: []input.ID{id}}})
		if !slices.Contains(r.Gateways[0].Needs, input.Ref{Kind: input.KindSecret, ID: id}) {
			t.Errorf("%s: the gateway does not need the Secret", kind)
		}
	}
}

func TestRoutesAttachToOneOwner(t *testing.T) {
	r := read(t, sharedGateway, secret("team", "cert", p256, p256, "a.test"),
		setWith("team/s", plainOn("http", "a.test")+", {name: tls, hostname: a.test, "+https+"}"),
		routeOnSet("team/both", "name: s"), routeOnSet("team/port", "name: s, port: 443"),
		routeOnSet("team/section", "name: s, sectionName: http"), routeOnSet("team/typo", "name: s, sectionName: htp"),
		routeOnSet("default/foreign", "name: s, namespace: team"),
		object("HTTPRoute", "team/astray", "parentRefs: [{name: edge, namespace: default, sectionName: tls}]"),
		httpRoute("wide", "rules: [{"+toWeb+"}]"))
	same(t, "hosts", hosts(r), map[string]string{
		"80/*": "wide[0]", "80/a.test": "both[0] section[0]", "443/a.test": "both[0] port[0]",
	})
	got := conditions(t, r)
	same(t, "typo", got["typo"], "!Accepted:NoMatchingParent ResolvedRefs")
	same(t, "astray", got["astray"], "!Accepted:NoMatchingParent ResolvedRefs")
	same(t, "foreign", got["foreign"], "!Accepted:NotAllowedByListeners ResolvedRefs")
	same(t, "the set's listener", got["tls (2)"], allWell)
}

func TestARouteIsToldOfTheSetThatTakesItsHost(t *testing.T) {
	const parents = "hostnames: [a.test], parentRefs: [{name: edge}, {kind: ListenerSet, name: s}]"
	r := read(t, sharedGateway, setWith("s", plainOn("l", "a.test")),
		httpRoute("left", "hostnames: [a.test]"), object("HTTPRoute", "moving", parents))
	if len(r.Problems) != 1 || r.Problems[0].Object.Name != "left" || r.Problems[0].Severity != input.Warning {
		t.Errorf("want one warning, on the route that is not on the set: %v", r.Problems)
	}
}

func TestSetsOfAGatewayThatIsNotWell(t *testing.T) {
	set := setWith("s", plainOn("l", "a.test"))
	same(t, "with no address", conditions(t, read(t, sharedGateway, set))["s"], "Accepted !Programmed:ParentNotProgrammed")

	r := read(t, strings.Replace(sharedGateway, "spec: {", "spec: {firewall: strict, ", 1), set)
	same(t, "refused", conditions(t, r)["s"], "!Accepted:ParentNotAccepted !Programmed:ParentNotAccepted")
	same(t, "attached", *attachedSets(r), 0)

	r = readWith(t, Options{Classes: []string{"vendor"}}, strings.Replace(sharedGateway, "ours", "vendor", 1), set)
	same(t, "a vendor's hosts", hosts(r), map[string]string{"80/a.test": "s[0]=404"})
	same(t, "a vendor's status", r.statusOf("s"), nil)
}

func TestTooManySetsCostOnlyTheYoungest(t *testing.T) {
	// fill gives a namespace sets of 50 listeners.
	fill := func(year int, namespace string, listeners int) (sets []string) {
		for i := range listeners / 50 {
			var list []string
			for j := range 50 {
				list = append(list, plainOn(fmt.Sprint("l", j), fmt.Sprintf("%d.%d.%s.test", j, i, namespace)))
			}
			sets = append(sets, createdIn(year, setWith(fmt.Sprintf("%s/%[1]s%02d", namespace, i), strings.Join(list, ","))))
		}
		return sets
	}
	served := func(r *reading) map[string]int {
		counts := map[string]int{}
		for _, route := range r.Routes {
			counts[route.Source.Namespace]++
		}
		return counts
	}
	manifests := slices.Concat([]string{sharedGateway}, fill(2001, "flood", 1500), fill(2002, "team", 50))
	r := readAll(Options{}, load(t, manifests...))
	same(t, "one team", served(r), map[string]int{"flood": maxNamespaceListeners, "team": 50})
	listener := r.statusOf("flood29").(listenerSetStatus).Listeners[0]
	same(t, "reason", listener.Conditions[0].Reason, string(gw.ListenerEntryReasonTooManyListeners))

	r = readAll(Options{}, load(t, append(manifests, fill(2003, "default", 1000)...)...))
	rest := maxSetListeners - maxNamespaceListeners - 50
	same(t, "all teams", served(r), map[string]int{"flood": maxNamespaceListeners, "team": 50, "default": rest})
}

func TestSetsThatCannotBeRead(t *testing.T) {
	unread := &input.Document{Meta: input.Meta{Ref: input.Ref{Kind: input.KindUnread, ID: input.ID{Name: "ListenerSet"}}}}
	r := readAll(Options{}, append(load(t, edgeAddress), unread))
	same(t, "a Gateway that allows none", conditions(t, r)["edge"], "Accepted Programmed")

	objects := load(t, sharedGateway, routeOnSet("r", "name: s"))
	objects[len(objects)-1].(*input.Document).Status = []byte(`{"parents":[{"controllerName":"` + ControllerName + `"}]}`)
	r = readAll(Options{}, append(objects, unread))
	same(t, "withheld", r.Gateways[0].Withheld, true)
	same(t, "a Gateway that allows some", conditions(t, r)["edge"], "Accepted !Programmed:Pending")
	same(t, "the status of a set's route", r.statusOf("r"), nil)
	var written gw.GatewayStatus
	if err := json.Unmarshal(
		must(r.statusOf("edge").mergeInto([]byte(`{"attachedListenerSets":3}`), 1)),
		&written,
	); err != nil {
		t.Fatal(err)
	}
	same(t, "attached", written.AttachedListenerSets, new(int32(3)))
}

func TestAPolicysAncestorIsTheSetsGateway(t *testing.T) {
	r := read(t, sharedGateway, setWith("s", plainOn("l", "a.test")),
		object("HTTPRoute", "r", "parentRefs: [{kind: ListenerSet, name: s}], rules: [{"+toWeb+"}]"),
		object("BackendTLSPolicy", "p", "targetRefs: [{group: '', kind: Service, name: web}]"))
	same(t, "ancestor", r.statusOf("p").(policyStatus)[0].ParentRef, ancestorEntry(edgeRef.ID).ParentRef)
}

func TestALongCertificateCountsAsSeveralListeners(t *testing.T) {
	// In PEM, these come to between nine and ten times chainBytesPerListener.
	names := slices.Repeat([]string{strings.Repeat("a", 53) + ".test"}, 1900)
	var listeners []string
	for i := range 30 {
		const format = "{name: l%d, port: 443, protocol: HTTPS, hostname: h%[1]d.test, tls: {certificateRefs: [{name: long}]}}"
		listeners = append(listeners, fmt.Sprintf(format, i))
	}
	set := setWith("team/s", strings.Join(listeners, ","))
	r := readWith(t, Options{PortOffset: 10000}, sharedGateway, secret("team", "long", p256, p256, names...), set)
	reasons := map[string]int{}
	for _, l := range r.statusOf("s").(listenerSetStatus).Listeners {
		reasons[l.Conditions[0].Reason]++
	}
	same(t, "reasons", reasons, map[string]int{"Accepted": 20, "TooManyListeners": 10})
}
