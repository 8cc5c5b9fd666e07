package snapshot

import (
	"regexp"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// stickySum is what the weights of every sticky split add up to. Envoy places a user at their hash
// modulo the sum, so with a fixed sum and the canary first, a higher weight only adds users to it.
const stickySum = 1_000_000_000

// makeSticky makes Envoy pick the weighted cluster by a hash of the user, and not at random.
func makeSticky(a *routev3.RouteAction, s traffic.Sticky) {
	split := a.GetWeightedClusters()
	split.RandomValueSpecifier = &routev3.WeightedCluster_UseHashPolicy{UseHashPolicy: wrapperspb.Bool(true)}
	scaleToStickySum(split.Clusters)

	if s.Cookie == "" {
		a.HashPolicy = []*routev3.RouteAction_HashPolicy{hashOfHeader(s.Header)}
		return
	}
	cookie := &routev3.RouteAction_HashPolicy{
		PolicySpecifier: &routev3.RouteAction_HashPolicy_Cookie_{
			Cookie: &routev3.RouteAction_HashPolicy_Cookie{Name: s.Cookie},
		},
		Terminal: true,
	}
	// The ids are for a request without the cookie; see firstVisit. One table serves peers whose id is kept, and others.
	ownID := hashOfHeader(ownIDHeader)
	ownID.Terminal = true
	a.HashPolicy = []*routev3.RouteAction_HashPolicy{cookie, ownID, hashOfHeader("x-request-id")}
}

func hashOfHeader(name string) *routev3.RouteAction_HashPolicy {
	return &routev3.RouteAction_HashPolicy{
		PolicySpecifier: &routev3.RouteAction_HashPolicy_Header_{
			Header: &routev3.RouteAction_HashPolicy_Header{HeaderName: name},
		},
	}
}

// scaleToStickySum rounds the running total, and not each weight, so that the sum comes out exact.
func scaleToStickySum(clusters []*routev3.WeightedCluster_ClusterWeight) {
	var sum uint64
	for _, c := range clusters {
		sum += uint64(c.Weight.Value)
	}
	var running, start uint64
	for _, c := range clusters {
		running += uint64(c.Weight.Value)
		end := running * stickySum / max(sum, 1)
		c.Weight.Value = uint32(end - start)
		start = end
	}
}

// firstVisit narrows r to requests without the cookie. Such a request is placed by its random id, and
// the cookie is set to that id, so all later ones land on the same side.
func firstVisit(r *routev3.Route, cookie string) *routev3.Route {
	r.Match.Headers = append(r.Match.Headers, headerMatcher(traffic.Condition{
		Name:   "cookie",
		Text:   traffic.Text{Op: traffic.Regex, Value: `(.*[;,])? *` + regexp.QuoteMeta(cookie) + `=[^;].*`},
		Invert: true,
	}))
	value := literal(cookie) + "=%REQ(" + ownIDHeader + "?x-request-id)%; Path=/; HttpOnly; SameSite=Lax"
	if strings.HasPrefix(cookie, "__Host-") || strings.HasPrefix(cookie, "__Secure-") {
		value += "; Secure"
	}
	r.ResponseHeadersToAdd = append(r.ResponseHeadersToAdd, &corev3.HeaderValueOption{
		Header: &corev3.HeaderValue{Key: "set-cookie", Value: value},
	})
	return r
}
