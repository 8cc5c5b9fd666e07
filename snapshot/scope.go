package snapshot

import (
	"strconv"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

// A listener overwrites scopeHeader with PORT/AUTHORITY. That value, up to its first colon, is the key of
// the scope that picks a table. Keys match exactly and there is no default, so scopeFilter handles a miss.
const (
	scopeHeader = "x-rollout-scope"
	scopeFilter = Reserved + ".scope"
)

// scopeScript runs only after a miss, as every table disables it. It tries the key in lower case, and then PORT/*.
// Changing a header makes Envoy route again, and the metadata of scopeFound shows that it found a route.
const scopeScript = `function envoy_on_request(request)
  local headers = request:headers()
  local scope = headers:get("` + scopeHeader + `")
  local lower = scope:lower()
  if lower ~= scope then
    headers:replace("` + scopeHeader + `", lower)
    if request:metadata():get("found") then return end
  end
  headers:replace("` + scopeHeader + `", scope:match("^%d+") .. "/*")
end
`

var (
	scopeFallback = constant(&luav3.Lua{DefaultSourceCode: inline(scopeScript), StatPrefix: "scope"})
	// scopeFound goes on the routes of exact hosts, and skipFallback on every table.
	scopeFound   = metadata(scopeFilter, label{"found", "y"})
	skipFallback = map[string]*anypb.Any{scopeFilter: constant(&routev3.FilterConfig{Disabled: true})}
)

type (
	keyFragment = hcmv3.ScopedRoutes_ScopeKeyBuilder_FragmentBuilder
	keyHeader   = hcmv3.ScopedRoutes_ScopeKeyBuilder_FragmentBuilder_HeaderValueExtractor
)

// scopedRoutes is the same on every listener, so that they share one subscription.
var scopedRoutes = &hcmv3.ScopedRoutes{
	Name: Reserved,
	ScopeKeyBuilder: &hcmv3.ScopedRoutes_ScopeKeyBuilder{Fragments: []*keyFragment{{
		Type: &hcmv3.ScopedRoutes_ScopeKeyBuilder_FragmentBuilder_HeaderValueExtractor_{HeaderValueExtractor: &keyHeader{
			Name:             scopeHeader,
			ElementSeparator: ":",
			ExtractType:      &hcmv3.ScopedRoutes_ScopeKeyBuilder_FragmentBuilder_HeaderValueExtractor_Index{},
		}},
	}}},
	RdsConfigSource: overADS,
	ConfigSpecifier: &hcmv3.ScopedRoutes_ScopedRds{ScopedRds: &hcmv3.ScopedRds{ScopedRdsConfigSource: overADS}},
}

func scopeName(port uint32, host string) string { return strconv.Itoa(int(port)) + "/" + host }

// scope encodes what sends one host of one listener to its table.
func scope(s traffic.Scope) (xds.Resource, error) {
	name := scopeName(s.Port, s.Host)
	b := builder{needs: []xds.Key{{Type: xds.Table, Name: s.Table}}}
	return b.finish(xds.Scope, name, &routev3.ScopedRouteConfiguration{
		Name:                   name,
		RouteConfigurationName: s.Table,
		Key: &routev3.ScopedRouteConfiguration_Key{Fragments: []*routev3.ScopedRouteConfiguration_Key_Fragment{{
			Type: &routev3.ScopedRouteConfiguration_Key_Fragment_StringKey{StringKey: name},
		}}},
	})
}
