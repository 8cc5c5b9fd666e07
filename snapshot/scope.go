package snapshot

import (
	"strconv"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/xds"
)

// A listener overwrites scopeHeader with PORT/AUTHORITY, and that, up to its first colon, picks a
// table. Scope keys match exactly and have no default, so scopeFilter handles a miss.
const (
	scopeHeader = "x-rollout-scope"
	scopeFilter = Reserved + ".scope"
)

// Changing a header makes Envoy route again, and only a route of ours has the metadata.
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
	scopeFound   = metadata(scopeFilter, [2]string{"found", "y"})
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

func scope(s rollout.Scope) (xds.Resource, error) {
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
