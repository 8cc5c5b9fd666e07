package snapshot

import (
	"cel.dev/expr"
	xdscorev3 "github.com/cncf/xds/go/xds/core/v3"
	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	xdstypev3 "github.com/cncf/xds/go/xds/type/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	matchingv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/matching/v3"
	actionv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/matcher/action/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
)

// operatorFilter makes a filter with disabled: true run only on the routes that are marked for it.
//
// Envoy's own switch, on the listener or on a route, goes by a request's first route. A wildcard or upper-case host
// has none until scopeScript has run. A matcher looks at the route that the request has when it reaches the filter.
func (b *builder) operatorFilter(f *hcmv3.HttpFilter) *hcmv3.HttpFilter {
	if !f.GetDisabled() {
		return f
	}
	// The test is for skipping, so that an error in it runs the filter.
	isUnmarked := &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate{
		Input: b.matcherExtension("request", &xdsmatcherv3.HttpAttributesCelMatchInput{}),
		Matcher: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate_CustomMatch{
			CustomMatch: b.matcherExtension("cel", routeLacks(filterKey(f.GetName()))),
		},
	}
	skip := &xdsmatcherv3.Matcher_MatcherList_FieldMatcher{
		Predicate: &xdsmatcherv3.Matcher_MatcherList_Predicate{
			MatchType: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate_{SinglePredicate: isUnmarked},
		},
		OnMatch: b.matcherAction("skip", &actionv3.SkipFilter{}),
	}
	list := &xdsmatcherv3.Matcher_MatcherList{Matchers: []*xdsmatcherv3.Matcher_MatcherList_FieldMatcher{skip}}
	return httpFilter(f.GetName(), b.pack(&matchingv3.ExtensionWithMatcher{
		ExtensionConfig: &corev3.TypedExtensionConfig{Name: f.GetName(), TypedConfig: f.GetTypedConfig()},
		XdsMatcher:      &xdsmatcherv3.Matcher{MatcherType: &xdsmatcherv3.Matcher_MatcherList_{MatcherList: list}},
	}))
}

func (b *builder) matcherExtension(name string, m message) *xdscorev3.TypedExtensionConfig {
	return &xdscorev3.TypedExtensionConfig{Name: name, TypedConfig: b.pack(m)}
}

func (b *builder) matcherAction(name string, m message) *xdsmatcherv3.Matcher_OnMatch {
	action := &xdsmatcherv3.Matcher_OnMatch_Action{Action: b.matcherExtension(name, m)}
	return &xdsmatcherv3.Matcher_OnMatch{OnMatch: action}
}

// routeLacks is !(NAMESPACE in xds.route_metadata.filter_metadata). Envoy's matcher takes CEL only as a tree.
func routeLacks(namespace string) *xdsmatcherv3.CelMatcher {
	text := &expr.Constant{ConstantKind: &expr.Constant_StringValue{StringValue: namespace}}
	name := &expr.Expr{Id: 1, ExprKind: &expr.Expr_ConstExpr{ConstExpr: text}}
	root := &expr.Expr{Id: 2, ExprKind: &expr.Expr_IdentExpr{IdentExpr: &expr.Expr_Ident{Name: "xds"}}}
	namespaces := celField(4, celField(3, root, "route_metadata"), "filter_metadata")
	lacks := celCall(6, "!_", celCall(5, "@in", name, namespaces))
	return &xdsmatcherv3.CelMatcher{ExprMatch: &xdstypev3.CelExpression{CelExprParsed: &expr.ParsedExpr{Expr: lacks}}}
}

func celField(id int64, of *expr.Expr, field string) *expr.Expr {
	return &expr.Expr{Id: id, ExprKind: &expr.Expr_SelectExpr{SelectExpr: &expr.Expr_Select{Operand: of, Field: field}}}
}

func celCall(id int64, function string, args ...*expr.Expr) *expr.Expr {
	return &expr.Expr{Id: id, ExprKind: &expr.Expr_CallExpr{CallExpr: &expr.Expr_Call{Function: function, Args: args}}}
}
