package snapshot

import (
	"net/http"
	"net/url"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	healthv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/health_check/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// Envoy calls itself ready even if it rejected its listeners. So each probe must also pass startingScript,
// until that has once seen all listeners active, any Istio identity read, and room in the heap.
const (
	startingFilter = Reserved + ".starting"
	// startingKey is the percentage of probes that run the script. It is a runtime key because all
	// workers must agree, and each has its own Lua state.
	startingKey = Reserved + ".starting"
)

var readyPath = traffic.Text{Op: traffic.Exact, Value: "/ready"}

// The requests that startingScript makes of Envoy's admin API.
var (
	wildcardScopesPath = "/config_dump?resource=dynamic_scoped_route_configs&name_regex=" + url.QueryEscape(`\d+/\*`)
	listenerStatsPath  = "/stats?filter=" + url.QueryEscape(`^listener_manager\.`)
	// Envoy has these only while some cluster uses the identity. In a statistic's name, a colon becomes an underscore.
	identityStatsPath = "/stats?filter=" + url.QueryEscape(`^sds\.`+Reserved+`_istio-.*\.update_success$`)
	overloadStatsPath = "/stats?filter=" + url.QueryEscape(`^overload\.`+refuseRequests+`\.active$`)
)

// startingScript learns from the scopes which listeners should exist, as Envoy forgets a rejection at the next LDS
// response. Each listener has a scope named PORT/*. Stored bootstraps rely on that name, and on ListenerPrefix.
var startingScript = `local function admin(request, method, path)
  local call = {[":method"] = method, [":path"] = path, [":authority"] = "admin"}
  local headers, body = request:httpCall("` + adminCluster + `", call, "", 10000)
  if headers[":status"] ~= "200" then error("Envoy's admin API failed " .. path, 0) end
  return body or ""
end

local function check(request)
  local active = admin(request, "GET", "/listeners")
  local identity = admin(request, "GET", "` + identityStatsPath + `")
  if identity:find("update_success: 0") then error("the files of the Istio identity have not been read", 0) end
  local overload = admin(request, "GET", "` + overloadStatsPath + `")
  if overload:find("active: 1") then error("the heap is too near the memory limit to take requests", 0) end

  local scopes = admin(request, "GET", "` + wildcardScopesPath + `")
  local due = false
  for port in scopes:gmatch('"(%d+)/%*"') do
    local name = "` + ListenerPrefix + `" .. port
    if not active:find(name .. "::", 1, true) then ` +
	`error("listener " .. name .. " was rejected, or is still warming", 0) end
    due = true
  end
  if due then
    admin(request, "POST", "/runtime_modify?` + startingKey + `=0")
    return
  end

  -- Only an accepted listener asks for scopes.
  local stats = admin(request, "GET", "` + listenerStatsPath + `")
  if stats:find("total_listeners_warming: [1-9]") then error("a listener is still warming", 0) end
  local failed = stats:find("update_rejected: [1-9]") or stats:find("listener_create_failure: [1-9]")
  -- An open TCP port says nothing of the HTTP listeners, which may be the rejected ones.
  if failed then error("a listener was rejected", 0) end
  -- A gateway with only TCP and TLS listeners has no scopes.
  if active:find("` + ListenerPrefix + `", 1, true) then
    admin(request, "POST", "/runtime_modify?` + startingKey + `=0")
  end
end

function envoy_on_request(request)
  -- Envoy would let the probe pass after an uncaught error.
  local ready, reason = pcall(check, request)
  if not ready then request:respond({[":status"] = "503"}, reason .. "; see rollout-xds status\n") end
end
`

// readinessFilters answer /ready.
func (b *builder) readinessFilters() []*hcmv3.HttpFilter {
	return []*hcmv3.HttpFilter{
		// It has a script only on startingRoute.
		httpFilter(startingFilter, b.pack(&luav3.Lua{StatPrefix: "starting"})),
		// A worker answers this, so a main thread that is busy with config fails no probe.
		httpFilter("envoy.filters.http.health_check", b.pack(&healthv3.HealthCheck{
			PassThroughMode: wrapperspb.Bool(false),
			Headers:         []*routev3.HeaderMatcher{headerMatcher(traffic.Condition{Name: ":path", Text: readyPath})},
		})),
	}
}

// startingRoute only carries the script: a filter answers the probe before the router could.
func (b *builder) startingRoute() *routev3.Route {
	match := routeMatch(traffic.Match{Path: readyPath})
	match.RuntimeFraction = &corev3.RuntimeFractionalPercent{
		RuntimeKey:   startingKey,
		DefaultValue: &typev3.FractionalPercent{Numerator: 100},
	}
	script := &luav3.LuaPerRoute{Override: &luav3.LuaPerRoute_SourceCode{SourceCode: inline(startingScript)}}
	return &routev3.Route{
		Match:                match,
		Action:               respond(traffic.Response{Status: http.StatusNotFound}),
		TypedPerFilterConfig: map[string]*anypb.Any{startingFilter: b.pack(script)},
	}
}
