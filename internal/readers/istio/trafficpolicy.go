package istio

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// settings are what a host's DestinationRules say about one subset and port.
type settings struct {
	// labels are the subset's. They are nil if no rule defines it.
	labels map[string]string
	// subsets are the names of all that are defined.
	subsets []string
	http    *networking.ConnectionPoolSettings_HTTPSettings
	// problems are those of the fields that are in effect.
	problems []rollout.Problem
}

// level is a trafficPolicy, or its entry for one port.
type level struct {
	rule    *destinationDoc
	field   string
	forPort bool
	tls     *networking.ClientTLSSettings
	pool    *networking.ConnectionPoolSettings
}

// settingsOf merges rules as Istio does. The oldest trafficPolicy counts, and the oldest subset of a name overrides it.
func settingsOf(rules []*destinationDoc, subset string, port int32) settings {
	var s settings
	var top, own level
	for _, rule := range rules {
		s.problems = append(s.problems, rule.at("spec", "spec.trafficPolicy", "spec.subsets[")...)
		if top.rule == nil {
			top = s.levelOf(rule, rule.spec.TrafficPolicy, "spec.trafficPolicy", port)
		}
		for i, defined := range rule.spec.Subsets {
			s.subsets = append(s.subsets, defined.Name)
			if subset == "" || defined.Name != subset || s.labels != nil {
				continue
			}
			field := index("spec.subsets", i)
			s.labels = map[string]string{}
			maps.Copy(s.labels, defined.Labels)
			s.problems = append(s.problems, rule.at(field, field+".trafficPolicy")...)
			own = s.levelOf(rule, defined.TrafficPolicy, field+".trafficPolicy", port)
		}
	}
	// A subset's entry for the port overrides even with what it leaves out.
	tls, pool := top, top
	if own.tls != nil || own.forPort {
		tls = own
	}
	if own.pool != nil || own.forPort {
		pool = own
	}
	s.useTLS(tls)
	s.usePool(pool)
	return s
}

// levelOf picks a policy's first entry for the port, which replaces it whole, or else the policy.
// It notes the Problems of the fields that no subset can mend.
func (s *settings) levelOf(rule *destinationDoc, policy *networking.TrafficPolicy, field string, port int32) level {
	if policy == nil {
		return level{}
	}
	l := level{rule: rule, field: field, tls: policy.Tls, pool: policy.ConnectionPool}
	for i, entry := range policy.PortLevelSettings {
		at := index(field+".portLevelSettings", i)
		// An entry whose port cannot be read may be meant for this one.
		unreadable := entry.Port.GetNumber() == 0 && rule.failed(at)
		if unreadable || entry.Port.GetNumber() == uint32(port) {
			l = level{rule: rule, field: at, forPort: true, tls: entry.Tls, pool: entry.ConnectionPool}
			break
		}
	}
	s.problems = append(s.problems, rule.at(l.field, l.field+".tls", l.field+".connectionPool", l.field+".portLevelSettings[")...)
	return l
}

// useTLS refuses a policy that asks for TLS to the pods, which would otherwise get plain text.
func (s *settings) useTLS(l level) {
	if l.tls == nil {
		return
	}
	f := faults{object: l.rule.Ref, list: l.rule.at(l.field + ".tls")}
	if l.tls.Mode != networking.ClientTLSSettings_DISABLE {
		f.unsupported(l.field+".tls.mode", "TLS to the pods")
	}
	s.problems = append(s.problems, f.list...)
}

func (s *settings) usePool(l level) {
	if l.pool == nil {
		return
	}
	s.http = l.pool.Http
	field := l.field + ".connectionPool"
	f := faults{object: l.rule.Ref}
	for _, p := range l.rule.at(field) {
		// The other fields only tune, so a fault in one refuses no request.
		if !isError(p) || within(p.Field, field+".http.h2UpgradePolicy") {
			f.include(p)
		}
	}
	if s.http.GetUseClientProtocol() {
		f.warn(IgnoredIstioField, field+".http.useClientProtocol",
			"the Service's port decides the protocol, not the client, so gRPC calls fail unless that port says HTTP/2",
			"if the pods take HTTP/2, give the port the appProtocol kubernetes.io/h2c")
	}
	s.problems = append(s.problems, f.list...)
}

// speaksHTTP2 goes by the Service's port, never the container's. No policy downgrades a port that says HTTP/2.
func (s *settings) speaksHTTP2(port rollout.ServicePort) bool {
	if s.http.GetH2UpgradePolicy() == networking.ConnectionPoolSettings_HTTPSettings_UPGRADE && !s.http.GetUseClientProtocol() {
		return true
	}
	// The first word covers grpc-web too. Istio does not know a bare h2c, but our other routes do.
	word, _, _ := strings.Cut(strings.ToLower(cmp.Or(port.AppProtocol, port.Name)), "-")
	return slices.Contains([]string{"grpc", "http2", "h2c", "kubernetes.io/h2c"}, word)
}
