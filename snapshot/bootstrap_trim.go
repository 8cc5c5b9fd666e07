package snapshot

import (
	metricsv3 "github.com/envoyproxy/go-control-plane/envoy/config/metrics/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
)

// keptOfACluster are the statistics that the manual names, and a few that show a cluster's load.
var keptOfACluster = []string{
	"membership_healthy",
	"upstream_cx_active",
	"upstream_cx_connect_fail",
	"upstream_rq_total",
	"upstream_rq_active",
	"upstream_rq_retry",
	"upstream_rq_timeout",
	"upstream_rq_active_overflow",
	"upstream_rq_pending_overflow",
	"outlier_detection.ejections_active",
	"outlier_detection.ejections_enforced_total",
	"ssl.connection_error",
	"ssl.fail_verify_error",
	"ssl.fail_verify_san",
	"upstream_context_secrets_not_ready",
	// Envoy hides this one. It keeps a cluster's counts when the cluster is replaced under its name.
	"ClusterTrafficStats.initialized",
}

// trimmedStats drops most of what grows with the Rollouts, which is what has a cluster's or a route table's name in
// its own. Only those names, and a Secret's, have a slash. Load reports and the guard use no statistic.
func trimmedStats() *metricsv3.StatsMatcher {
	kept := []*matcherv3.StringMatcher{
		statsMatching(`[^/]*`),
		statsMatching(`(sds|listener)\..*`),
		// Directly after the cluster's name, as Envoy has copies of these under "external" and "internal".
		statsMatching(`cluster\..*/[^./]+\.upstream_rq_(time|\dxx)`),
		// The global rate limit counts only under the route's cluster.
		statsMatching(`cluster\..*\.ratelimit\..*`),
	}
	for _, name := range keptOfACluster {
		kept = append(kept, &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Suffix{Suffix: "." + name}})
	}
	list := &matcherv3.ListStringMatcher{Patterns: kept}
	return &metricsv3.StatsMatcher{StatsMatcher: &metricsv3.StatsMatcher_InclusionList{InclusionList: list}}
}

// statsMatching takes a pattern for the whole name.
func statsMatching(pattern string) *matcherv3.StringMatcher {
	regex := &matcherv3.RegexMatcher{Regex: pattern}
	return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_SafeRegex{SafeRegex: regex}}
}
