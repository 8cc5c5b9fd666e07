package gatewayapi

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/certs"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

var backendCA = must(certs.NewAuthority())

func caIn(kind, name, text string) string {
	field := map[string]string{"ConfigMap": "data", "Secret": "stringData"}[kind]
	return fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {name: %s}, %s: {ca.crt: %q}}", kind, name, field, text)
}

const (
	byCA     = "caCertificateRefs: [{group: '', kind: ConfigMap, name: ca}]"
	wellMade = "hostname: web.test, " + byCA
	// webTLS is what wellMade gives.
	webTLS = "web.test [web.test] ca/default/ConfigMap/ca"
)

func policyOn(name, target, validation string) string {
	spec := "targetRefs: [{group: '', kind: Service, " + target + "}], validation: {" + validation + "}"
	return object("BackendTLSPolicy", name, spec)
}

// tlsWorld is a Planner that has a CA, and a route to the Service web.
type tlsWorld struct {
	*rollout.Planner
	writer *StatusWriter
}

func newTLSWorld(t *testing.T, manifests ...string) tlsWorld {
	base := []string{caIn("ConfigMap", "ca", string(backendCA.Cert)), httpRoute("r", "rules: [{"+toWeb+"}]")}
	p, w := writing(t, append(base, manifests...)...)
	return tlsWorld{p, w}
}

// sends sums up what each share and each mirror of a gateway's routes gets.
func (w tlsWorld) sends(gateway string) string {
	plan := w.Plan("default/" + gateway)
	var all []string
	for _, table := range plan.Tables {
		for _, host := range table.Hosts {
			for _, route := range host.Routes {
				if route.Policy.Respond != nil {
					all = append(all, fmt.Sprint(route.Policy.Respond.Status))
				}
				for _, share := range route.Split {
					all = append(all, describeTLS(plan, share.Cluster))
				}
				for _, mirror := range route.Mirrors {
					all = append(all, "copy "+describeTLS(plan, mirror.Cluster))
				}
			}
		}
	}
	return strings.Join(slices.Compact(all), "; ")
}

func describeTLS(plan traffic.Plan, cluster traffic.Cluster) string {
	i := slices.IndexFunc(plan.Endpoints, func(e traffic.Endpoints) bool { return e.Cluster == cluster })
	if i < 0 {
		return "500"
	}
	policy := plan.Endpoints[i].Policy
	if policy == nil || policy.TLS.Mode == traffic.UnsaidTLS {
		return "plain"
	}
	return strings.TrimSpace(
		fmt.Sprint(policy.TLS.SNI, " ", policy.TLS.Names.List(), " ", policy.TLS.CA, " ", policy.TLS.Client),
	)
}

func (w tlsWorld) problems() []string {
	return problems(&reading{Reading: rollout.Reading{Problems: w.Problems()}})
}

func (w tlsWorld) statuses() []status {
	w.writer.Turned()
	w.writer.markAllDue()
	return w.writer.takeDue()
}

func TestBackendTLSPolicies(t *testing.T) {
	const (
		onRule  = "BackendNeedsTLS spec.rules[0].backendRefs[0]"
		fine    = "Accepted ResolvedRefs"
		invalid = "!Accepted:Invalid ResolvedRefs"
		noCA    = "!Accepted:NoValidCACertificate !ResolvedRefs:InvalidCACertificateRef"
		badRef  = "CACertificateRefInvalid spec.validation.caCertificateRefs[0]"
		aside   = "TLSPolicyNotAttached spec.targetRefs[0]"
	)
	onWeb := func(validation string) []string { return []string{policyOn("p", "name: web", validation)} }
	withCAs := func(refs string) []string { return onWeb("hostname: web.test, caCertificateRefs: [" + refs + "]") }
	withNames := func(names string) []string { return onWeb(wellMade + ", subjectAltNames: [" + names + "]") }
	refused := func(field string) []string { return []string{onRule, "TLSPolicyRefused spec." + field} }
	rival := policyOn("q", "name: web", "hostname: rival.test, "+byCA)
	for name, c := range map[string]struct {
		manifests []string
		// status is that of the policy p.
		sends, status string
		problems      []string
	}{
		"whole Service": {onWeb(wellMade), webTLS, fine, nil},
		"its port":      {[]string{policyOn("p", "name: web, sectionName: http", wellMade)}, webTLS, fine, nil},
		"another port":  {[]string{policyOn("p", "name: web, sectionName: admin", wellMade)}, "plain", fine, nil},
		"appProtocol https": {
			append(onWeb(wellMade), service("default", "web", "ports: [{port: 80, appProtocol: https}]")), webTLS, fine, nil,
		},
		"other names replace the hostname": {
			withNames("{type: Hostname, hostname: B.test}, {type: URI, uri: 'spiffe://a/B'}"),
			"web.test [b.test spiffe://a/B] ca/default/ConfigMap/ca", fine, nil,
		},
		"CA in a Secret": {
			append(withCAs("{kind: Secret, name: ca}"), caIn("Secret", "ca", string(backendCA.Cert))),
			"web.test [web.test] ca/default/Secret/ca", fine, nil,
		},
		"one of two CAs is missing": {
			withCAs("{kind: ConfigMap, name: gone}, {kind: ConfigMap, name: ca}"),
			webTLS + ",ConfigMap/gone", "Accepted !ResolvedRefs:InvalidCACertificateRef", []string{badRef},
		},
		"CA missing":                 {withCAs("{kind: ConfigMap, name: gone}"), "500", noCA, []string{onRule, badRef}},
		"a ConfigMap is no Secret":   {withCAs("{kind: Secret, name: ca}"), "500", noCA, []string{onRule, badRef}},
		"CA with an impossible name": {withCAs("{kind: ConfigMap, name: 'a/b'}"), "500", noCA, []string{onRule, badRef}},
		"CA not PEM":                 {append(onWeb(wellMade), caIn("ConfigMap", "ca", "TODO")), "500", noCA, []string{onRule, badRef}},
		"CA of another kind": {
			withCAs("{group: a.test, kind: ConfigMap, name: ca}"),
			"500", "!Accepted:NoValidCACertificate !ResolvedRefs:InvalidKind", []string{onRule, badRef},
		},
		"no CA": {onWeb("hostname: web.test"), "500", invalid, refused("validation.caCertificateRefs")},
		"system CAs": {
			onWeb("hostname: web.test, wellKnownCACertificates: System"),
			"500", invalid, refused("validation.wellKnownCACertificates"),
		},
		"options":       {onWeb(wellMade + "}, options: {a.test/b: c"), "500", invalid, refused("options")},
		"unknown field": {onWeb(wellMade + ", subjectAltName: []"), "500", invalid, refused("validation.subjectAltName")},
		"no hostname":   {onWeb(byCA), "500", invalid, refused("validation.hostname")},
		"wildcard SNI":  {onWeb("hostname: '*.test', " + byCA), "500", invalid, refused("validation.hostname")},
		"IP as SNI":     {onWeb("hostname: 10.0.0.1, " + byCA), "500", invalid, refused("validation.hostname")},
		"empty name":    {withNames("{type: Hostname}"), "500", invalid, refused("validation.subjectAltNames[0].hostname")},
		"relative URI":  {withNames("{type: URI, uri: a.test}"), "500", invalid, refused("validation.subjectAltNames[0].uri")},
		"untyped name":  {withNames("{hostname: a.test}"), "500", invalid, refused("validation.subjectAltNames[0].type")},

		"the older wins": {
			[]string{createdIn(2021, onWeb(wellMade)[0]), createdIn(2020, rival)},
			"rival.test [rival.test] ca/default/ConfigMap/ca", "!Accepted:Conflicted ResolvedRefs", []string{aside},
		},
		"then the first by name": {append(onWeb(wellMade), rival), webTLS, fine, []string{aside}},
		"a refused one wins too": {append(onWeb(byCA), rival), "500", invalid, append(refused("validation.hostname"), aside)},
		"the port's wins on its port": {
			[]string{createdIn(2021, policyOn("p", "name: web, sectionName: http", wellMade)), createdIn(2020, rival)},
			webTLS, fine, nil,
		},
		"no such port": {
			[]string{policyOn("p", "name: web, sectionName: '80'", wellMade)},
			"plain", "!Accepted:TargetNotFound ResolvedRefs", []string{aside + ".sectionName"},
		},
		"UDP port": {
			[]string{
				policyOn("p", "name: web, sectionName: dns", wellMade),
				service("default", "web", "ports: [{name: http, port: 80}, {name: dns, port: 53, protocol: UDP}]"),
			},
			"plain", invalid, []string{aside},
		},
		"misspelt Service": {[]string{policyOn("p", "name: wbe", wellMade)}, "plain", "", []string{aside}},
		"misspelt kind": {
			[]string{strings.Replace(onWeb(wellMade)[0], "kind: Service", "kind: service", 1)}, "plain", "", []string{aside},
		},
		"no target": {
			[]string{object("BackendTLSPolicy", "p", "validation: {"+wellMade+"}")},
			"plain", "", []string{"TLSPolicyRefused spec.targetRefs"},
		},
		"another controller's": {
			[]string{service("default", "db", "ports: [{port: 80}]"), policyOn("p", "name: db", "")}, "plain", "", nil,
		},
		"in another namespace": {
			[]string{service("other", "web", "ports: [{port: 80}]"), policyOn("other/p", "name: web", "")}, "plain", "", nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newTLSWorld(t, c.manifests...)
			same(t, "sends", w.sends("edge"), c.sends)
			same(t, "status", conditions(t, &reading{statuses: w.statuses()})["p"], c.status)
			same(t, "problems", w.problems(), sorted(c.problems))
		})
	}
}

func TestAMirrorGetsTLSOrNoCopies(t *testing.T) {
	const mirror = "filters: [{type: RequestMirror, requestMirror: {backendRef: {name: web, port: 81}}}]"
	for validation, want := range map[string]string{wellMade: "plain; copy " + webTLS, byCA: "plain"} {
		w := newTLSWorld(t, httpRoute("r", "rules: [{"+toWeb+", "+mirror+"}]"),
			policyOn("p", "name: web, sectionName: admin", validation))
		same(t, validation, w.sends("edge"), want)
	}
}

// halfWay is a Rollout at 50%, behind a rule with the Services stable and canary. Those are left to the caller.
func halfWay() []string {
	manifests := []string{
		httpRoute("r", "rules: [{backendRefs: [{name: stable, port: 80}, {name: canary, port: 80}]}]"),
		`{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: app}, spec: {selector: {matchLabels: {app: a}},
		 template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, ports: [{containerPort: 80}]}]}},
		 strategy: {canary: {stableService: stable, canaryService: canary, trafficRouting: {plugins: {rollout-xds/envoy: {}}}}}},
		 status: {stableRS: v1, currentPodHash: v2, canary: {weights: {
		  canary: {weight: 50, podTemplateHash: v2}, stable: {weight: 50, podTemplateHash: v1}}}}}`,
	}
	for i, hash := range []string{"v1", "v2"} {
		manifests = append(manifests, fmt.Sprintf(`{apiVersion: v1, kind: Pod,
		 metadata: {name: %s, labels: {app: a, rollouts-pod-template-hash: %[1]s}},
		 status: {podIP: 10.0.0.%d, conditions: [{type: Ready, status: "True"}]}}`, hash, i+1))
	}
	return manifests
}

func TestACanaryNeverGetsPlainTextBesideAStableWithAPolicy(t *testing.T) {
	stable := service("default", "stable", "selector: {app: a}, ports: [{port: 80}]")
	canary := service("default", "canary", "selector: {app: a}, ports: [{port: 80}]")
	onStable := policyOn("p", "name: stable", wellMade)
	for name, c := range map[string]struct {
		manifests []string
		sends     string
		holds     bool
	}{
		"it takes stable's":        {[]string{stable, canary, onStable}, webTLS, false},
		"and stable's refusal":     {[]string{stable, canary, policyOn("p", "name: stable", byCA)}, "500", true},
		"its own is refused":       {[]string{stable, canary, onStable, policyOn("q", "name: canary", byCA)}, "500; " + webTLS, true},
		"stable's Service is gone": {[]string{canary, onStable}, "500", true},
		"its own Service is gone":  {[]string{stable, onStable, policyOn("q", "name: canary", wellMade)}, webTLS, true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newTLSWorld(t, append(halfWay(), c.manifests...)...)
			same(t, "sends", w.sends("edge"), c.sends)
			state := w.State(input.ID{Namespace: "default", Name: "app"})
			isError := func(p input.Problem) bool { return p.Severity == input.Error }
			same(t, fmt.Sprint("steps held by ", state.Problems), slices.ContainsFunc(state.Problems, isError), c.holds)
		})
	}
}

func TestTheClientCertificate(t *testing.T) {
	own := func(namespace string) string { return secret(namespace, "me", p256, p256, "me.test") }
	noKey := fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: me}, stringData: {tls.crt: %q}}", backendCA.Cert)
	gateway := func(id, ref string) string {
		return object("Gateway", id, "gatewayClassName: ours, listeners: [{name: http, port: 80, protocol: HTTP}],"+
			"tls: {backend: {clientCertificateRef: {"+ref+"}}}")
	}
	grant := object("ReferenceGrant", "other/g",
		"from: [{group: gateway.networking.k8s.io, kind: Gateway, namespace: default}], to: [{group: '', kind: Secret}]")
	const (
		shown   = webTLS + " client/default/edge"
		invalid = "!ResolvedRefs:InvalidClientCertificateRef"
		abroad  = "name: me, namespace: other"
	)
	for name, c := range map[string]struct {
		ref                    string
		extra                  []string
		sends, condition, code string
	}{
		"valid":      {"name: me", nil, shown, " ResolvedRefs", ""},
		"missing":    {"name: gone", nil, "500", invalid, "CertificateRefInvalid"},
		"other kind": {"name: me, kind: ConfigMap", nil, "500", invalid, "CertificateRefInvalid"},
		"no key":     {"name: me", []string{noKey}, "500", invalid, "CertificateRefInvalid"},
		"grant":      {abroad, []string{grant}, shown, " ResolvedRefs", ""},
		"no grant, though another Gateway uses it": {
			abroad, []string{gateway("other/own", "name: me")}, "500", "!ResolvedRefs:RefNotPermitted", "RefNotPermitted",
		},
	} {
		t.Run(name, func(t *testing.T) {
			manifests := []string{
				gateway("edge", c.ref), own("default"), own("other"),
				policyOn("p", "name: web, sectionName: http", wellMade),
				httpRoute("r", "rules: [{matches: [{path: {value: /a}}], "+toWeb+"}, {backendRefs: [{name: web, port: 81}]}]"),
			}
			w := newTLSWorld(t, append(manifests, c.extra...)...)
			same(t, "sends", w.sends("edge"), c.sends+"; plain")
			got := conditions(t, &reading{statuses: w.statuses()})["edge"]
			if !strings.HasPrefix(got, "Accepted ") || !strings.HasSuffix(got, c.condition) {
				t.Errorf("the Gateway's conditions are %q, want Accepted and %q", got, c.condition)
			}
			code, _, _ := strings.Cut(strings.Join(w.problems(), " "), " spec.tls.backend.clientCertificateRef")
			same(t, "code", code, c.code)
		})
	}
}

func TestAGatewayLosesResolvedRefsWithItsClientCertificate(t *testing.T) {
	stored := `{"conditions": [{"type": "ResolvedRefs", "status": "False", "reason": "InvalidClientCertificateRef"}]}`
	written := string(must(read(t).statuses[1].want.mergeInto([]byte(stored), 2)))
	if strings.Contains(written, "InvalidClientCertificateRef") {
		t.Errorf("the status is %s", written)
	}
}

func ancestorOf(controller, gateway string) string {
	const format = "{controllerName: %s, ancestorRef: {group: %s, kind: Gateway, namespace: default, name: %s}},"
	return fmt.Sprintf(format, controller, gw.GroupName, gateway)
}

// ancestors lists the entries that a policy would have after a write, as NAME for ours and "-" for any other.
func (w tlsWorld) ancestors(t *testing.T) string {
	statuses := w.statuses()
	i := slices.IndexFunc(statuses, func(s status) bool { return s.doc.Kind == input.KindBackendTLSPolicy })
	if i < 0 {
		return "no write"
	}
	written := must(statuses[i].want.mergeInto(statuses[i].doc.Status, 7))
	same(t, "a second write", string(must(statuses[i].want.mergeInto(written, 7))), "")
	var s gw.PolicyStatus
	if err := json.Unmarshal(written, &s); err != nil || s.Ancestors == nil {
		t.Fatalf("the API server would refuse the status %s: %v", written, err)
	}
	var names string
	for _, entry := range s.Ancestors {
		if entry.ControllerName != ControllerName {
			names += "-"
			continue
		}
		names += " " + string(entry.AncestorRef.Name)
		for _, c := range entry.Conditions {
			same(t, "observedGeneration", c.ObservedGeneration, 7)
		}
	}
	return strings.TrimSpace(names)
}

func TestAPolicysAncestors(t *testing.T) {
	others := func(n int) string { return strings.Repeat(ancestorOf("vendor.test/lb", "edge"), n) }
	gateway := func(name string, year int) string {
		return createdIn(
			year,
			object("Gateway", name, "gatewayClassName: ours, listeners: [{name: a, port: 80, protocol: HTTP}]"),
		)
	}
	const both = "{name: edge}, {name: old}"
	full := strings.Repeat("-", 15)
	for name, c := range map[string]struct{ parents, stored, want, edge, old string }{
		"one for each Gateway":           {both, others(1), "- old edge", webTLS, webTLS},
		"a stale one goes":               {"{name: edge}", ancestorOf(ControllerName, "old") + others(1), "- edge", webTLS, ""},
		"the last one goes":              {"{name: gone}", ancestorOf(ControllerName, "old"), "", "", ""},
		"the route is not attached":      {"{name: edge, sectionName: b}", others(1), "no write", "", ""},
		"the oldest gets the last place": {both, others(15), full + " old", "500", webTLS},
		"unless it is taken":             {both, others(15) + ancestorOf(ControllerName, "edge"), full + " edge", webTLS, "500"},
		"no place at all":                {both, others(16), "no write", "500", "500"},
	} {
		t.Run(name, func(t *testing.T) {
			policy := strings.TrimSuffix(
				policyOn("p", "name: web", wellMade),
				"}",
			) + ", status: {ancestors: [" + c.stored + "]}}"
			w := newTLSWorld(t, gateway("edge", 2021), gateway("old", 2020), policy,
				object("HTTPRoute", "r", "parentRefs: ["+c.parents+"], rules: [{"+toWeb+"}]"))
			same(t, "ancestors", w.ancestors(t), c.want)
			same(t, "edge sends", w.sends("edge"), c.edge)
			same(t, "old sends", w.sends("old"), c.old)
			same(t, "an error on the rule", slices.Contains(w.problems(), "BackendNeedsTLS spec.rules[0].backendRefs[0]"),
				c.edge == "500" || c.old == "500")
		})
	}
}

func TestConfigMapsThatCannotBeRead(t *testing.T) {
	for name, c := range map[string]struct {
		spec, cause, ancestors string
		withheld               []string
	}{
		"for lack of the right": {input.UnreadDenied, "lacks the right to list and watch ConfigMaps", "edge", nil},
		// The proxies may have a CA that is valid, which a replica that has just started must not take away.
		"for another reason": {"", "objects of kind ConfigMap cannot be read", "no write", []string{"default/edge"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newTLSWorld(t, policyOn("p", "name: web", wellMade),
				object("Gateway", "plain", "gatewayClassName: ours, listeners: [{name: a, port: 80, protocol: HTTP}]"))
			w.Delete(input.Ref{Kind: input.KindConfigMap, ID: input.ID{Namespace: "default", Name: "ca"}})
			marker := input.Ref{Kind: input.KindUnread, ID: input.ID{Name: string(input.KindConfigMap)}}
			w.Put(&input.Document{Meta: input.Meta{Ref: marker}, Spec: []byte(c.spec)})
			w.Flush()
			var withheld []string
			for _, g := range w.Gateways() {
				if g.Withheld {
					withheld = append(withheld, g.Name)
				}
			}
			same(t, "withheld", withheld, c.withheld)
			same(t, "ancestors", w.ancestors(t), c.ancestors)
			if got := fmt.Sprint(w.Problems()); !strings.Contains(got, c.cause) {
				t.Errorf("the Problems are %s, want %q", got, c.cause)
			}
		})
	}
}

func TestARotationChangesOnlyTheCredential(t *testing.T) {
	w := newTLSWorld(t, policyOn("p", "name: web", wellMade))
	next := must(certs.NewAuthority()).Cert
	objects := load(t, caIn("ConfigMap", "ca", string(next)))
	w.Put(objects[len(objects)-1])
	changes := w.Flush().Changes
	if len(changes) != 1 {
		t.Fatalf("the changes are %+v", changes)
	}
	want := traffic.Plan{Credentials: []traffic.Credential{{Name: "ca/default/ConfigMap/ca", CA: next}}}
	same(t, "put", changes[0].Put, want)
	same(t, "dropped", changes[0].Drop, traffic.Plan{})
}
