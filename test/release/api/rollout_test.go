package api

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollout-xds/rollout-xds/rollout"
)

const (
	_ rollout.Role      = rollout.Active
	_ rollout.RouteKind = rollout.Base
	_ rollout.Role      = rollout.Canary
	_ rollout.Code      = rollout.CodeGatewayNameTaken
	_ rollout.Code      = rollout.CodeHeaderMatchUnsaid
	_ rollout.Code      = rollout.CodeHostTaken
	_ rollout.Code      = rollout.CodeInvalidConfig
	_ rollout.Code      = rollout.CodeInvalidHost
	_ rollout.Code      = rollout.CodeInvalidStep
	_ rollout.Code      = rollout.CodeMissingPort
	_ rollout.Code      = rollout.CodeNoRouter
	_ rollout.Code      = rollout.CodeNotServed
	_ rollout.Code      = rollout.CodePathTaken
	_ rollout.Code      = rollout.CodeSeveralPlugins
	_ rollout.Code      = rollout.CodeSharedService
	_ rollout.Code      = rollout.CodeStepsUnfollowed
	_ rollout.Code      = rollout.CodeTooManyRoutes
	_ rollout.Code      = rollout.CodeUndeclaredPort
	_ rollout.Code      = rollout.CodeUnknownField
	_ rollout.Code      = rollout.CodeUnknownGateway
	_ rollout.Code      = rollout.CodeUnknownRule
	_ rollout.Code      = rollout.CodeUnlistedRoute
	_ rollout.Code      = rollout.CodeUnservableRule
	_ rollout.Code      = rollout.CodeUnusableBackend
	_ untypedString     = rollout.ConfigAnnotation
	_ rollout.Severity  = rollout.Error
	_ rollout.Op        = rollout.Exact
	_ rollout.Role      = rollout.Experiment
	_ untypedString     = rollout.GatewayAPIPlugin
	_ untypedString     = rollout.HashLabel
	_ rollout.RouteKind = rollout.HeaderRoute
	_ rollout.Kind      = rollout.KindAuthorizationPolicy
	_ rollout.Kind      = rollout.KindBackendTLSPolicy
	_ rollout.Kind      = rollout.KindDeployment
	_ rollout.Kind      = rollout.KindDestinationRule
	_ rollout.Kind      = rollout.KindEndpointSlice
	_ rollout.Kind      = rollout.KindGRPCRoute
	_ rollout.Kind      = rollout.KindGateway
	_ rollout.Kind      = rollout.KindGatewayClass
	_ rollout.Kind      = rollout.KindHTTPRoute
	_ rollout.Kind      = rollout.KindIstioGateway
	_ rollout.Kind      = rollout.KindNamespace
	_ rollout.Kind      = rollout.KindPod
	_ rollout.Kind      = rollout.KindReferenceGrant
	_ rollout.Kind      = rollout.KindReplicaSet
	_ rollout.Kind      = rollout.KindRequestAuthentication
	_ rollout.Kind      = rollout.KindRollout
	_ rollout.Kind      = rollout.KindSecret
	_ rollout.Kind      = rollout.KindService
	_ rollout.Kind      = rollout.KindVirtualService
	_ untypedInt        = rollout.MaxRegexProgram
	_ rollout.RouteKind = rollout.MirrorRoute
	_ untypedString     = rollout.PluginName
	_ rollout.Op        = rollout.Prefix
	_ rollout.Op        = rollout.Present
	_ rollout.Role      = rollout.Preview
	_ rollout.Op        = rollout.Regex
	_ untypedString     = rollout.RevisionAnnotation
	_ rollout.Op        = rollout.Segment
	_ rollout.Role      = rollout.Stable
	_ rollout.Severity  = rollout.Warning
)

func TestRolloutConstants(t *testing.T) {
	same(t, rollout.Active, rollout.Role("active"))
	same(t, rollout.Base, rollout.RouteKind("base"))
	same(t, rollout.Canary, rollout.Role("canary"))
	same(t, rollout.CodeGatewayNameTaken, rollout.Code("GatewayNameTaken"))
	same(t, rollout.CodeHeaderMatchUnsaid, rollout.Code("HeaderMatchUnsaid"))
	same(t, rollout.CodeHostTaken, rollout.Code("HostTaken"))
	same(t, rollout.CodeInvalidConfig, rollout.Code("InvalidConfig"))
	same(t, rollout.CodeInvalidHost, rollout.Code("InvalidHost"))
	same(t, rollout.CodeInvalidStep, rollout.Code("InvalidStep"))
	same(t, rollout.CodeMissingPort, rollout.Code("MissingPort"))
	same(t, rollout.CodeNoRouter, rollout.Code("NoRouter"))
	same(t, rollout.CodeNotServed, rollout.Code("NotServed"))
	same(t, rollout.CodePathTaken, rollout.Code("PathTaken"))
	same(t, rollout.CodeSeveralPlugins, rollout.Code("SeveralPlugins"))
	same(t, rollout.CodeSharedService, rollout.Code("SharedService"))
	same(t, rollout.CodeStepsUnfollowed, rollout.Code("StepsUnfollowed"))
	same(t, rollout.CodeTooManyRoutes, rollout.Code("TooManyRoutes"))
	same(t, rollout.CodeUndeclaredPort, rollout.Code("UndeclaredPort"))
	same(t, rollout.CodeUnknownField, rollout.Code("UnknownField"))
	same(t, rollout.CodeUnknownGateway, rollout.Code("UnknownGateway"))
	same(t, rollout.CodeUnknownRule, rollout.Code("UnknownRule"))
	same(t, rollout.CodeUnlistedRoute, rollout.Code("UnlistedRoute"))
	same(t, rollout.CodeUnservableRule, rollout.Code("UnservableRule"))
	same(t, rollout.CodeUnusableBackend, rollout.Code("UnusableBackend"))
	same(t, rollout.ConfigAnnotation, "rollout-xds/config")
	same(t, rollout.Error, rollout.Severity("error"))
	same(t, rollout.Exact, rollout.Op("exact"))
	same(t, rollout.Experiment, rollout.Role("experiment"))
	same(t, rollout.GatewayAPIPlugin, "argoproj-labs/gatewayAPI")
	same(t, rollout.HashLabel, "rollouts-pod-template-hash")
	same(t, rollout.HeaderRoute, rollout.RouteKind("header"))
	same(t, rollout.KindAuthorizationPolicy, rollout.Kind("AuthorizationPolicy"))
	same(t, rollout.KindBackendTLSPolicy, rollout.Kind("BackendTLSPolicy"))
	same(t, rollout.KindDeployment, rollout.Kind("Deployment"))
	same(t, rollout.KindDestinationRule, rollout.Kind("DestinationRule"))
	same(t, rollout.KindEndpointSlice, rollout.Kind("EndpointSlice"))
	same(t, rollout.KindGRPCRoute, rollout.Kind("GRPCRoute"))
	same(t, rollout.KindGateway, rollout.Kind("Gateway"))
	same(t, rollout.KindGatewayClass, rollout.Kind("GatewayClass"))
	same(t, rollout.KindHTTPRoute, rollout.Kind("HTTPRoute"))
	same(t, rollout.KindIstioGateway, rollout.Kind("IstioGateway"))
	same(t, rollout.KindNamespace, rollout.Kind("Namespace"))
	same(t, rollout.KindPod, rollout.Kind("Pod"))
	same(t, rollout.KindReferenceGrant, rollout.Kind("ReferenceGrant"))
	same(t, rollout.KindReplicaSet, rollout.Kind("ReplicaSet"))
	same(t, rollout.KindRequestAuthentication, rollout.Kind("RequestAuthentication"))
	same(t, rollout.KindRollout, rollout.Kind("Rollout"))
	same(t, rollout.KindSecret, rollout.Kind("Secret"))
	same(t, rollout.KindService, rollout.Kind("Service"))
	same(t, rollout.KindVirtualService, rollout.Kind("VirtualService"))
	same(t, min(rollout.MaxRegexProgram, 1000), 1000) // A limit may rise.
	same(t, rollout.MirrorRoute, rollout.RouteKind("mirror"))
	same(t, rollout.PluginName, "rollout-xds/envoy")
	same(t, rollout.Prefix, rollout.Op("prefix"))
	same(t, rollout.Present, rollout.Op("present"))
	same(t, rollout.Preview, rollout.Role("preview"))
	same(t, rollout.Regex, rollout.Op("regex"))
	same(t, rollout.RevisionAnnotation, "rollout.argoproj.io/revision")
	same(t, rollout.Segment, rollout.Op("segment"))
	same(t, rollout.Stable, rollout.Role("stable"))
	same(t, rollout.Warning, rollout.Severity("warning"))
}

var (
	_ = signature[func(rollout.Kind, []byte) (rollout.Object, error)](rollout.Decode)
	_ = signature[func(string, []string) string](rollout.Nearest)
	_ = signature[func(rollout.Options) *rollout.Planner](rollout.NewPlanner)
	_ = signature[func() []rollout.Resource](rollout.Resources)
)

// rollout.Backend
func _(v *rollout.Backend) {
	_ = rollout.Backend{
		Service: exactly[rollout.ID](&v.Service),
		Port:    exactly[int32](&v.Port),
		Weight:  exactly[uint32](&v.Weight),
		Subset:  exactly[string](&v.Subset),
		Labels:  exactly[map[string]string](&v.Labels),
		HTTP2:   exactly[bool](&v.HTTP2),
		Invalid: exactly[bool](&v.Invalid),
		Headers: exactly[rollout.Headers](&v.Headers),
	}
}

// rollout.BaseRoute
func _(v *rollout.BaseRoute) {
	_ = rollout.BaseRoute{
		Gateway:  exactly[string](&v.Gateway),
		Port:     exactly[uint32](&v.Port),
		Host:     exactly[string](&v.Host),
		Source:   exactly[rollout.Ref](&v.Source),
		Field:    exactly[string](&v.Field),
		Name:     exactly[string](&v.Name),
		Match:    exactly[rollout.Match](&v.Match),
		Policy:   exactly[rollout.Policy](&v.Policy),
		Backends: exactly[[]rollout.Backend](&v.Backends),
		Mirrors:  exactly[[]rollout.MirrorBackend](&v.Mirrors),
	}
	signature[func(rollout.BaseRoute) error](rollout.BaseRoute.Validate)
}

// rollout.BlueGreenStrategy
func _(v *rollout.BlueGreenStrategy) {
	_ = rollout.BlueGreenStrategy{
		ActiveService:   exactly[string](&v.ActiveService),
		PreviewService:  exactly[string](&v.PreviewService),
		ActiveMetadata:  exactly[rollout.EphemeralMetadata](&v.ActiveMetadata),
		PreviewMetadata: exactly[rollout.EphemeralMetadata](&v.PreviewMetadata),
	}
}

// rollout.CORS
func _(v *rollout.CORS) {
	_ = rollout.CORS{
		Origins:          exactly[[]rollout.Text](&v.Origins),
		Methods:          exactly[[]string](&v.Methods),
		Headers:          exactly[[]string](&v.Headers),
		Expose:           exactly[[]string](&v.Expose),
		MaxAge:           exactly[time.Duration](&v.MaxAge),
		Credentials:      exactly[bool](&v.Credentials),
		ForwardUnmatched: exactly[bool](&v.ForwardUnmatched),
	}
}

// rollout.CanaryStrategy
func _(v *rollout.CanaryStrategy) {
	_ = rollout.CanaryStrategy{
		StableService: exactly[string](&v.StableService),
		CanaryService: exactly[string](&v.CanaryService),
		PingPong: exactly[struct {
			PingService string `json:"pingService"`
			PongService string `json:"pongService"`
		}](&v.PingPong),
		StableMetadata:     exactly[rollout.EphemeralMetadata](&v.StableMetadata),
		CanaryMetadata:     exactly[rollout.EphemeralMetadata](&v.CanaryMetadata),
		DynamicStableScale: exactly[bool](&v.DynamicStableScale),
		TrafficRouting:     exactly[*rollout.TrafficRouting](&v.TrafficRouting),
		Steps:              exactly[[]rollout.Step](&v.Steps),
	}
}

// rollout.Certificate
func _(v *rollout.Certificate) {
	_ = rollout.Certificate{
		Secret: exactly[rollout.ID](&v.Secret),
		Chain:  exactly[[]byte](&v.Chain),
		Key:    exactly[rollout.PrivateKey](&v.Key),
	}
}

// rollout.Change
func _(v *rollout.Change) {
	_ = rollout.Change{
		Gateway:  exactly[string](&v.Gateway),
		Put:      exactly[rollout.Plan](&v.Put),
		Drop:     exactly[rollout.Plan](&v.Drop),
		Withheld: exactly[bool](&v.Withheld),
		Removed:  exactly[bool](&v.Removed),
	}
}

// rollout.Cluster
func _() {
	_ = (*string)(new(rollout.Cluster))
	isComparable[rollout.Cluster]()
	signature[func(rollout.Cluster) (rollout.ClusterParts, bool)](rollout.Cluster.Parts)
}

// rollout.ClusterParts
func _(v *rollout.ClusterParts) {
	_ = rollout.ClusterParts{
		Owner: exactly[rollout.Ref](&v.Owner),
		Group: exactly[string](&v.Group),
		Port:  exactly[string](&v.Port),
		HTTP2: exactly[bool](&v.HTTP2),
	}
	isComparable[rollout.ClusterParts]()
	signature[func(rollout.ClusterParts) rollout.Cluster](rollout.ClusterParts.Cluster)
	signature[func(rollout.ClusterParts) string](rollout.ClusterParts.Hash)
}

// rollout.Code
func _() {
	_ = (*string)(new(rollout.Code))
	isComparable[rollout.Code]()
}

// rollout.Condition
func _(v *rollout.Condition) {
	_ = rollout.Condition{
		Name:   exactly[string](&v.Name),
		Text:   exactly[rollout.Text](&v.Text),
		Invert: exactly[bool](&v.Invert),
	}
	exactly[rollout.Op](&v.Op)
	exactly[string](&v.Value)
	exactly[bool](&v.IgnoreCase)
	isComparable[rollout.Condition]()
}

// rollout.Container
func _(v *rollout.Container) {
	_ = rollout.Container{
		Name:    exactly[string](&v.Name),
		Image:   exactly[string](&v.Image),
		Ports:   exactly[[]rollout.ContainerPort](&v.Ports),
		PreStop: exactly[bool](&v.PreStop),
	}
}

// rollout.ContainerPort
func _(v *rollout.ContainerPort) {
	_ = rollout.ContainerPort{
		Name:   exactly[string](&v.Name),
		Number: exactly[int32](&v.Number),
	}
	isComparable[rollout.ContainerPort]()
}

// rollout.Destination
func _(v *rollout.Destination) {
	_ = rollout.Destination{
		Cluster: exactly[rollout.Cluster](&v.Cluster),
		Weight:  exactly[uint32](&v.Weight),
		Headers: exactly[rollout.Headers](&v.Headers),
	}
}

// rollout.Document
func _(v *rollout.Document) {
	_ = rollout.Document{
		Meta:   exactly[rollout.Meta](&v.Meta),
		Spec:   exactly[json.RawMessage](&v.Spec),
		Status: exactly[json.RawMessage](&v.Status),
	}
	exactly[rollout.Ref](&v.Ref)
	exactly[rollout.Kind](&v.Kind)
	exactly[rollout.ID](&v.ID)
	exactly[string](&v.Namespace)
	exactly[string](&v.Name)
	exactly[string](&v.UID)
	exactly[string](&v.ResourceVersion)
	exactly[int64](&v.Generation)
	exactly[time.Time](&v.Created)
	exactly[map[string]string](&v.Labels)
	exactly[map[string]string](&v.Annotations)
	exactly[rollout.Ref](&v.Owner)
	exactly[bool](&v.Terminating)
	signature[func(rollout.Document, rollout.ID) int](rollout.Document.Compare)
	signature[func(*rollout.Document) *rollout.Meta]((*rollout.Document).Metadata)
	signature[func(rollout.Document) string](rollout.Document.String)
}

// rollout.Endpoint
func _(v *rollout.Endpoint) {
	_ = rollout.Endpoint{
		IP:      exactly[string](&v.IP),
		Port:    exactly[int32](&v.Port),
		Pod:     exactly[string](&v.Pod),
		Version: exactly[string](&v.Version),
	}
	isComparable[rollout.Endpoint]()
}

// rollout.EndpointSlice
func _(v *rollout.EndpointSlice) {
	_ = rollout.EndpointSlice{
		Meta:    exactly[rollout.Meta](&v.Meta),
		Service: exactly[string](&v.Service),
		Ports:   exactly[[]rollout.ContainerPort](&v.Ports),
		Ready:   exactly[[]rollout.SliceEndpoint](&v.Ready),
	}
	exactly[rollout.Ref](&v.Ref)
	exactly[rollout.Kind](&v.Kind)
	exactly[rollout.ID](&v.ID)
	exactly[string](&v.Namespace)
	exactly[string](&v.Name)
	exactly[string](&v.UID)
	exactly[string](&v.ResourceVersion)
	exactly[int64](&v.Generation)
	exactly[time.Time](&v.Created)
	exactly[map[string]string](&v.Labels)
	exactly[map[string]string](&v.Annotations)
	exactly[rollout.Ref](&v.Owner)
	exactly[bool](&v.Terminating)
	signature[func(rollout.EndpointSlice, rollout.ID) int](rollout.EndpointSlice.Compare)
	signature[func(*rollout.EndpointSlice) *rollout.Meta]((*rollout.EndpointSlice).Metadata)
	signature[func(rollout.EndpointSlice) string](rollout.EndpointSlice.String)
}

// rollout.Endpoints
func _(v *rollout.Endpoints) {
	_ = rollout.Endpoints{
		Cluster: exactly[rollout.Cluster](&v.Cluster),
		Ready:   exactly[[]rollout.Endpoint](&v.Ready),
	}
}

// rollout.EphemeralMetadata
func _(v *rollout.EphemeralMetadata) {
	_ = rollout.EphemeralMetadata{
		Labels: exactly[map[string]string](&v.Labels),
	}
}

// rollout.Fault
func _(v *rollout.Fault) {
	_ = rollout.Fault{
		Delay:        exactly[time.Duration](&v.Delay),
		DelayPercent: exactly[float64](&v.DelayPercent),
		Status:       exactly[uint32](&v.Status),
		GRPCStatus:   exactly[uint32](&v.GRPCStatus),
		AbortPercent: exactly[float64](&v.AbortPercent),
	}
	isComparable[rollout.Fault]()
}

// rollout.FieldError
func _(v *rollout.FieldError) {
	_ = rollout.FieldError{
		Field: exactly[string](&v.Field),
		Cause: exactly[string](&v.Cause),
	}
	isComparable[rollout.FieldError]()
	signature[func(*rollout.FieldError) string]((*rollout.FieldError).Error)
}

// rollout.Gateway
func _(v *rollout.Gateway) {
	_ = rollout.Gateway{
		Name:      exactly[string](&v.Name),
		Listeners: exactly[[]rollout.Listener](&v.Listeners),
		Withheld:  exactly[bool](&v.Withheld),
	}
}

// rollout.Header
func _(v *rollout.Header) {
	_ = rollout.Header{
		Name:  exactly[string](&v.Name),
		Value: exactly[string](&v.Value),
	}
	isComparable[rollout.Header]()
}

// rollout.HeaderEdits
func _(v *rollout.HeaderEdits) {
	_ = rollout.HeaderEdits{
		Set:    exactly[[]rollout.Header](&v.Set),
		Add:    exactly[[]rollout.Header](&v.Add),
		Remove: exactly[[]string](&v.Remove),
	}
}

// rollout.Headers
func _(v *rollout.Headers) {
	_ = rollout.Headers{
		Request:  exactly[rollout.HeaderEdits](&v.Request),
		Response: exactly[rollout.HeaderEdits](&v.Response),
	}
}

// rollout.Host
func _(v *rollout.Host) {
	_ = rollout.Host{
		Names:  exactly[[]string](&v.Names),
		Routes: exactly[[]rollout.Route](&v.Routes),
	}
}

// rollout.ID
func _(v *rollout.ID) {
	_ = rollout.ID{
		Namespace: exactly[string](&v.Namespace),
		Name:      exactly[string](&v.Name),
	}
	isComparable[rollout.ID]()
	signature[func(rollout.ID, rollout.ID) int](rollout.ID.Compare)
	signature[func(rollout.ID) string](rollout.ID.String)
}

// rollout.IntOrString
func _() {
	_ = (*string)(new(rollout.IntOrString))
	isComparable[rollout.IntOrString]()
	signature[func(*rollout.IntOrString, []byte) error]((*rollout.IntOrString).UnmarshalJSON)
}

// rollout.IstioRouting
func _(v *rollout.IstioRouting) {
	_ = rollout.IstioRouting{
		VirtualService:  exactly[*rollout.IstioVirtualService](&v.VirtualService),
		VirtualServices: exactly[[]rollout.IstioVirtualService](&v.VirtualServices),
		DestinationRule: exactly[*struct {
			Name             string `json:"name"`
			CanarySubsetName string `json:"canarySubsetName"`
			StableSubsetName string `json:"stableSubsetName"`
		}](&v.DestinationRule),
	}
}

// rollout.IstioVirtualService
func _(v *rollout.IstioVirtualService) {
	_ = rollout.IstioVirtualService{
		Name:   exactly[string](&v.Name),
		Routes: exactly[[]string](&v.Routes),
	}
}

// rollout.Kind
func _() {
	_ = (*string)(new(rollout.Kind))
	isComparable[rollout.Kind]()
}

// rollout.Listener
func _(v *rollout.Listener) {
	_ = rollout.Listener{
		Address: exactly[string](&v.Address),
		Port:    exactly[uint32](&v.Port),
		TLS:     exactly[[]rollout.TLSServer](&v.TLS),
	}
}

// rollout.ManagedRoute
func _(v *rollout.ManagedRoute) {
	_ = rollout.ManagedRoute{
		Name:    exactly[string](&v.Name),
		Kind:    exactly[rollout.RouteKind](&v.Kind),
		Matches: exactly[[]rollout.Match](&v.Matches),
		Percent: exactly[float64](&v.Percent),
		Live:    exactly[bool](&v.Live),
	}
}

// rollout.Match
func _(v *rollout.Match) {
	_ = rollout.Match{
		Path:    exactly[rollout.Text](&v.Path),
		Headers: exactly[[]rollout.Condition](&v.Headers),
		Query:   exactly[[]rollout.Condition](&v.Query),
	}
	signature[func(rollout.Match) error](rollout.Match.Validate)
}

// rollout.Meta
func _(v *rollout.Meta) {
	_ = rollout.Meta{
		Ref:             exactly[rollout.Ref](&v.Ref),
		UID:             exactly[string](&v.UID),
		ResourceVersion: exactly[string](&v.ResourceVersion),
		Generation:      exactly[int64](&v.Generation),
		Created:         exactly[time.Time](&v.Created),
		Labels:          exactly[map[string]string](&v.Labels),
		Annotations:     exactly[map[string]string](&v.Annotations),
		Owner:           exactly[rollout.Ref](&v.Owner),
		Terminating:     exactly[bool](&v.Terminating),
	}
	exactly[rollout.Kind](&v.Kind)
	exactly[rollout.ID](&v.ID)
	exactly[string](&v.Namespace)
	exactly[string](&v.Name)
	signature[func(rollout.Meta, rollout.ID) int](rollout.Meta.Compare)
	signature[func(*rollout.Meta) *rollout.Meta]((*rollout.Meta).Metadata)
	signature[func(rollout.Meta) string](rollout.Meta.String)
}

// rollout.Mirror
func _(v *rollout.Mirror) {
	_ = rollout.Mirror{
		Cluster: exactly[rollout.Cluster](&v.Cluster),
		Percent: exactly[float64](&v.Percent),
	}
	isComparable[rollout.Mirror]()
}

// rollout.MirrorBackend
func _(v *rollout.MirrorBackend) {
	_ = rollout.MirrorBackend{
		Backend: exactly[rollout.Backend](&v.Backend),
		Percent: exactly[float64](&v.Percent),
	}
	exactly[rollout.ID](&v.Service)
	exactly[int32](&v.Port)
	exactly[uint32](&v.Weight)
	exactly[string](&v.Subset)
	exactly[map[string]string](&v.Labels)
	exactly[bool](&v.HTTP2)
	exactly[bool](&v.Invalid)
	exactly[rollout.Headers](&v.Headers)
}

// rollout.Named
func _(v *rollout.Named) {
	_ = rollout.Named{
		Name: exactly[string](&v.Name),
	}
	isComparable[rollout.Named]()
}

// rollout.Object
func _() {
	type released interface {
		Metadata() *rollout.Meta
	}
	_ = rollout.Object(released(nil))
	_ = released(rollout.Object(nil))
}

// rollout.Objects
func _(v *rollout.Objects) {
	_ = rollout.Objects{
		Rollouts:  exactly[map[rollout.ID]*rollout.Rollout](&v.Rollouts),
		Services:  exactly[map[rollout.ID]*rollout.Service](&v.Services),
		Secrets:   exactly[map[rollout.ID]*rollout.Secret](&v.Secrets),
		Documents: exactly[map[rollout.Kind]map[rollout.ID]*rollout.Document](&v.Documents),
	}
}

// rollout.Op
func _() {
	_ = (*string)(new(rollout.Op))
	isComparable[rollout.Op]()
}

// rollout.Options
func _(v *rollout.Options) {
	_ = rollout.Options{
		Gateways:    exactly[[]rollout.Gateway](&v.Gateways),
		MeshGateway: exactly[string](&v.MeshGateway),
		Readers:     exactly[[]rollout.Reader](&v.Readers),
	}
}

// rollout.PathRewrite
func _(v *rollout.PathRewrite) {
	_ = rollout.PathRewrite{
		Prefix:  exactly[rollout.Text](&v.Prefix),
		Pattern: exactly[string](&v.Pattern),
		With:    exactly[string](&v.With),
	}
	isComparable[rollout.PathRewrite]()
}

// rollout.Placement
func _(v *rollout.Placement) {
	_ = rollout.Placement{
		Gateway:  exactly[string](&v.Gateway),
		Hosts:    exactly[[]string](&v.Hosts),
		Tables:   exactly[[]string](&v.Tables),
		Clusters: exactly[[]rollout.Cluster](&v.Clusters),
	}
}

// rollout.Plan
func _(v *rollout.Plan) {
	_ = rollout.Plan{
		Listeners:    exactly[[]rollout.Listener](&v.Listeners),
		Scopes:       exactly[[]rollout.Scope](&v.Scopes),
		Tables:       exactly[[]rollout.Table](&v.Tables),
		Clusters:     exactly[[]rollout.Cluster](&v.Clusters),
		Endpoints:    exactly[[]rollout.Endpoints](&v.Endpoints),
		Certificates: exactly[[]rollout.Certificate](&v.Certificates),
	}
}

// rollout.Planner
func _() {
	_ = rollout.Planner{}
	signature[func(*rollout.Planner, rollout.Ref)]((*rollout.Planner).Delete)
	signature[func(*rollout.Planner) rollout.Update]((*rollout.Planner).Flush)
	signature[func(*rollout.Planner) []rollout.Gateway]((*rollout.Planner).Gateways)
	signature[func(*rollout.Planner, string) rollout.Plan]((*rollout.Planner).Plan)
	signature[func(*rollout.Planner) []rollout.Problem]((*rollout.Planner).Problems)
	signature[func(*rollout.Planner, rollout.Object)]((*rollout.Planner).Put)
	signature[func(*rollout.Planner, map[string]map[string][]string)]((*rollout.Planner).SetHostOwners)
	signature[func(*rollout.Planner, rollout.ID) *rollout.State]((*rollout.Planner).State)
}

// rollout.Pod
func _(v *rollout.Pod) {
	_ = rollout.Pod{
		Meta:       exactly[rollout.Meta](&v.Meta),
		Containers: exactly[[]rollout.Container](&v.Containers),
		IP:         exactly[string](&v.IP),
		Ready:      exactly[bool](&v.Ready),
	}
	exactly[rollout.Ref](&v.Ref)
	exactly[rollout.Kind](&v.Kind)
	exactly[rollout.ID](&v.ID)
	exactly[string](&v.Namespace)
	exactly[string](&v.Name)
	exactly[string](&v.UID)
	exactly[string](&v.ResourceVersion)
	exactly[int64](&v.Generation)
	exactly[time.Time](&v.Created)
	exactly[map[string]string](&v.Labels)
	exactly[map[string]string](&v.Annotations)
	exactly[rollout.Ref](&v.Owner)
	exactly[bool](&v.Terminating)
	signature[func(rollout.Pod, rollout.ID) int](rollout.Pod.Compare)
	signature[func(*rollout.Pod) *rollout.Meta]((*rollout.Pod).Metadata)
	signature[func(rollout.Pod) string](rollout.Pod.String)
}

// rollout.Policy
func _(v *rollout.Policy) {
	_ = rollout.Policy{
		Respond:     exactly[*rollout.Response](&v.Respond),
		Redirect:    exactly[*rollout.Redirect](&v.Redirect),
		RewriteHost: exactly[string](&v.RewriteHost),
		RewritePath: exactly[*rollout.PathRewrite](&v.RewritePath),
		Headers:     exactly[rollout.Headers](&v.Headers),
		Timeout:     exactly[time.Duration](&v.Timeout),
		TryTimeout:  exactly[time.Duration](&v.TryTimeout),
		Retry:       exactly[*rollout.Retry](&v.Retry),
		CORS:        exactly[*rollout.CORS](&v.CORS),
		Fault:       exactly[*rollout.Fault](&v.Fault),
	}
}

// rollout.PrivateKey
func _() {
	_ = (*[]byte)(new(rollout.PrivateKey))
	signature[func(rollout.PrivateKey) string](rollout.PrivateKey.GoString)
	signature[func(rollout.PrivateKey) ([]byte, error)](rollout.PrivateKey.MarshalText)
	signature[func(rollout.PrivateKey) string](rollout.PrivateKey.String)
}

// rollout.Problem
func _(v *rollout.Problem) {
	_ = rollout.Problem{
		Code:     exactly[rollout.Code](&v.Code),
		Severity: exactly[rollout.Severity](&v.Severity),
		Object:   exactly[rollout.Ref](&v.Object),
		Field:    exactly[string](&v.Field),
		Cause:    exactly[string](&v.Cause),
		Fix:      exactly[string](&v.Fix),
		File:     exactly[string](&v.File),
		Line:     exactly[int](&v.Line),
	}
	isComparable[rollout.Problem]()
	signature[func(rollout.Problem) string](rollout.Problem.String)
}

// rollout.Reader
func _() {
	_ = (*func(*rollout.Objects) rollout.Reading)(new(rollout.Reader))
}

// rollout.Reading
func _(v *rollout.Reading) {
	_ = rollout.Reading{
		Gateways: exactly[[]rollout.Gateway](&v.Gateways),
		Routes:   exactly[[]rollout.BaseRoute](&v.Routes),
		Problems: exactly[[]rollout.Problem](&v.Problems),
	}
}

// rollout.Redirect
func _(v *rollout.Redirect) {
	_ = rollout.Redirect{
		Status: exactly[uint32](&v.Status),
		Scheme: exactly[string](&v.Scheme),
		Host:   exactly[string](&v.Host),
		Port:   exactly[uint32](&v.Port),
		Path:   exactly[*rollout.PathRewrite](&v.Path),
	}
	isComparable[rollout.Redirect]()
}

// rollout.Ref
func _(v *rollout.Ref) {
	_ = rollout.Ref{
		Kind: exactly[rollout.Kind](&v.Kind),
		ID:   exactly[rollout.ID](&v.ID),
	}
	exactly[string](&v.Namespace)
	exactly[string](&v.Name)
	isComparable[rollout.Ref]()
	signature[func(rollout.Ref, rollout.ID) int](rollout.Ref.Compare)
	signature[func(rollout.Ref) string](rollout.Ref.String)
}

// rollout.Requirement
func _(v *rollout.Requirement) {
	_ = rollout.Requirement{
		Key:      exactly[string](&v.Key),
		Operator: exactly[string](&v.Operator),
		Values:   exactly[[]string](&v.Values),
	}
}

// rollout.Resource
func _(v *rollout.Resource) {
	_ = rollout.Resource{
		Kind:       exactly[rollout.Kind](&v.Kind),
		Group:      exactly[string](&v.Group),
		APIKind:    exactly[string](&v.APIKind),
		Plural:     exactly[string](&v.Plural),
		Versions:   exactly[[]string](&v.Versions),
		Namespaced: exactly[bool](&v.Namespaced),
		Optional:   exactly[bool](&v.Optional),
		FilesOnly:  exactly[bool](&v.FilesOnly),
	}
}

// rollout.Response
func _(v *rollout.Response) {
	_ = rollout.Response{
		Status: exactly[uint32](&v.Status),
		Body:   exactly[string](&v.Body),
	}
	isComparable[rollout.Response]()
}

// rollout.Retry
func _(v *rollout.Retry) {
	_ = rollout.Retry{
		Attempts: exactly[uint32](&v.Attempts),
		On:       exactly[[]string](&v.On),
		Codes:    exactly[[]uint32](&v.Codes),
		Backoff:  exactly[time.Duration](&v.Backoff),
	}
}

// rollout.Revision
func _(v *rollout.Revision) {
	_ = rollout.Revision{
		Group:    exactly[string](&v.Group),
		Hash:     exactly[string](&v.Hash),
		Number:   exactly[string](&v.Number),
		Version:  exactly[string](&v.Version),
		ImageTag: exactly[string](&v.ImageTag),
		Role:     exactly[rollout.Role](&v.Role),
		Pods:     exactly[int](&v.Pods),
		Ready:    exactly[int](&v.Ready),
	}
	isComparable[rollout.Revision]()
}

// rollout.Role
func _() {
	_ = (*string)(new(rollout.Role))
	isComparable[rollout.Role]()
}

// rollout.Rollout
func _(v *rollout.Rollout) {
	_ = rollout.Rollout{
		Meta:   exactly[rollout.Meta](&v.Meta),
		Spec:   exactly[rollout.Spec](&v.Spec),
		Status: exactly[rollout.Status](&v.Status),
	}
	exactly[rollout.Ref](&v.Ref)
	exactly[rollout.Kind](&v.Kind)
	exactly[rollout.ID](&v.ID)
	exactly[string](&v.Namespace)
	exactly[string](&v.Name)
	exactly[string](&v.UID)
	exactly[string](&v.ResourceVersion)
	exactly[int64](&v.Generation)
	exactly[time.Time](&v.Created)
	exactly[map[string]string](&v.Labels)
	exactly[map[string]string](&v.Annotations)
	exactly[rollout.Ref](&v.Owner)
	exactly[bool](&v.Terminating)
	signature[func(rollout.Rollout, rollout.ID) int](rollout.Rollout.Compare)
	signature[func(*rollout.Rollout) int32]((*rollout.Rollout).MaxWeight)
	signature[func(*rollout.Rollout) *rollout.Meta]((*rollout.Rollout).Metadata)
	signature[func(*rollout.Rollout) rollout.TrafficRouting]((*rollout.Rollout).Routing)
	signature[func(*rollout.Rollout) []rollout.Step]((*rollout.Rollout).Steps)
	signature[func(rollout.Rollout) string](rollout.Rollout.String)
}

// rollout.Route
func _(v *rollout.Route) {
	_ = rollout.Route{
		Name:    exactly[string](&v.Name),
		Kind:    exactly[rollout.RouteKind](&v.Kind),
		Source:  exactly[rollout.Ref](&v.Source),
		Rollout: exactly[rollout.ID](&v.Rollout),
		Match:   exactly[rollout.Match](&v.Match),
		Policy:  exactly[rollout.Policy](&v.Policy),
		Split:   exactly[[]rollout.Destination](&v.Split),
		Mirrors: exactly[[]rollout.Mirror](&v.Mirrors),
		Sticky:  exactly[rollout.Sticky](&v.Sticky),
	}
}

// rollout.RouteKind
func _() {
	_ = (*string)(new(rollout.RouteKind))
	isComparable[rollout.RouteKind]()
}

// rollout.Scope
func _(v *rollout.Scope) {
	_ = rollout.Scope{
		Port:  exactly[uint32](&v.Port),
		Host:  exactly[string](&v.Host),
		Table: exactly[string](&v.Table),
	}
	isComparable[rollout.Scope]()
}

// rollout.Secret
func _(v *rollout.Secret) {
	_ = rollout.Secret{
		Meta:  exactly[rollout.Meta](&v.Meta),
		Chain: exactly[[]byte](&v.Chain),
		Key:   exactly[rollout.PrivateKey](&v.Key),
	}
	exactly[rollout.Ref](&v.Ref)
	exactly[rollout.Kind](&v.Kind)
	exactly[rollout.ID](&v.ID)
	exactly[string](&v.Namespace)
	exactly[string](&v.Name)
	exactly[string](&v.UID)
	exactly[string](&v.ResourceVersion)
	exactly[int64](&v.Generation)
	exactly[time.Time](&v.Created)
	exactly[map[string]string](&v.Labels)
	exactly[map[string]string](&v.Annotations)
	exactly[rollout.Ref](&v.Owner)
	exactly[bool](&v.Terminating)
	signature[func(rollout.Secret, rollout.ID) int](rollout.Secret.Compare)
	signature[func(*rollout.Secret) *rollout.Meta]((*rollout.Secret).Metadata)
	signature[func(rollout.Secret) string](rollout.Secret.String)
	signature[func(*rollout.Secret) error]((*rollout.Secret).Validate)
}

// rollout.Selector
func _(v *rollout.Selector) {
	_ = rollout.Selector{
		MatchLabels:      exactly[map[string]string](&v.MatchLabels),
		MatchExpressions: exactly[[]rollout.Requirement](&v.MatchExpressions),
	}
}

// rollout.Service
func _(v *rollout.Service) {
	_ = rollout.Service{
		Meta:         exactly[rollout.Meta](&v.Meta),
		Selector:     exactly[map[string]string](&v.Selector),
		Ports:        exactly[[]rollout.ServicePort](&v.Ports),
		ExternalName: exactly[bool](&v.ExternalName),
		Addresses:    exactly[[]string](&v.Addresses),
	}
	exactly[rollout.Ref](&v.Ref)
	exactly[rollout.Kind](&v.Kind)
	exactly[rollout.ID](&v.ID)
	exactly[string](&v.Namespace)
	exactly[string](&v.Name)
	exactly[string](&v.UID)
	exactly[string](&v.ResourceVersion)
	exactly[int64](&v.Generation)
	exactly[time.Time](&v.Created)
	exactly[map[string]string](&v.Labels)
	exactly[map[string]string](&v.Annotations)
	exactly[rollout.Ref](&v.Owner)
	exactly[bool](&v.Terminating)
	signature[func(rollout.Service, rollout.ID) int](rollout.Service.Compare)
	signature[func(*rollout.Service) *rollout.Meta]((*rollout.Service).Metadata)
	signature[func(rollout.Service) string](rollout.Service.String)
}

// rollout.ServicePort
func _(v *rollout.ServicePort) {
	_ = rollout.ServicePort{
		Name:        exactly[string](&v.Name),
		Number:      exactly[int32](&v.Number),
		AppProtocol: exactly[string](&v.AppProtocol),
		Target:      exactly[string](&v.Target),
	}
	isComparable[rollout.ServicePort]()
}

// rollout.SetHeaderRoute
func _(v *rollout.SetHeaderRoute) {
	_ = rollout.SetHeaderRoute{
		Name: exactly[string](&v.Name),
		Match: exactly[[]struct {
			HeaderName  string              `json:"headerName"`
			HeaderValue rollout.StringMatch `json:"headerValue"`
		}](&v.Match),
	}
}

// rollout.SetMirrorRoute
func _(v *rollout.SetMirrorRoute) {
	_ = rollout.SetMirrorRoute{
		Name: exactly[string](&v.Name),
		Match: exactly[[]struct {
			Method  *rollout.StringMatch           `json:"method"`
			Path    *rollout.StringMatch           `json:"path"`
			Headers map[string]rollout.StringMatch `json:"headers"`
		}](&v.Match),
		Percentage: exactly[*int32](&v.Percentage),
	}
}

// rollout.Severity
func _() {
	_ = (*string)(new(rollout.Severity))
	isComparable[rollout.Severity]()
}

// rollout.Share
func _(v *rollout.Share) {
	_ = rollout.Share{
		Group:  exactly[string](&v.Group),
		Role:   exactly[rollout.Role](&v.Role),
		Weight: exactly[uint32](&v.Weight),
	}
	isComparable[rollout.Share]()
}

// rollout.SliceEndpoint
func _(v *rollout.SliceEndpoint) {
	_ = rollout.SliceEndpoint{
		IP:  exactly[string](&v.IP),
		Pod: exactly[string](&v.Pod),
	}
	isComparable[rollout.SliceEndpoint]()
}

// rollout.Spec
func _(v *rollout.Spec) {
	_ = rollout.Spec{
		Replicas: exactly[*int32](&v.Replicas),
		Selector: exactly[*rollout.Selector](&v.Selector),
		Template: exactly[rollout.Template](&v.Template),
		WorkloadRef: exactly[*struct {
			Kind rollout.Kind `json:"kind"`
			Name string       `json:"name"`
		}](&v.WorkloadRef),
		RollbackWindow: exactly[*struct{}](&v.RollbackWindow),
		Strategy: exactly[struct {
			Canary    *rollout.CanaryStrategy    `json:"canary"`
			BlueGreen *rollout.BlueGreenStrategy `json:"blueGreen"`
		}](&v.Strategy),
	}
}

// rollout.State
func _(v *rollout.State) {
	_ = rollout.State{
		ID:              exactly[rollout.ID](&v.ID),
		UID:             exactly[string](&v.UID),
		ResourceVersion: exactly[string](&v.ResourceVersion),
		Strategy:        exactly[string](&v.Strategy),
		Phase:           exactly[string](&v.Phase),
		Message:         exactly[string](&v.Message),
		Steps:           exactly[[]string](&v.Steps),
		Step:            exactly[int](&v.Step),
		Promoted:        exactly[bool](&v.Promoted),
		Aborted:         exactly[bool](&v.Aborted),
		Asked:           exactly[[]rollout.Share](&v.Asked),
		Split:           exactly[[]rollout.Share](&v.Split),
		Managed:         exactly[[]rollout.ManagedRoute](&v.Managed),
		Revisions:       exactly[[]rollout.Revision](&v.Revisions),
		Served:          exactly[[]rollout.Placement](&v.Served),
		MinProxies:      exactly[int](&v.MinProxies),
		Problems:        exactly[[]rollout.Problem](&v.Problems),
		Notes:           exactly[[]string](&v.Notes),
	}
	exactly[string](&v.Namespace)
	exactly[string](&v.Name)
	signature[func(rollout.State, rollout.ID) int](rollout.State.Compare)
	signature[func(rollout.State) string](rollout.State.String)
}

// rollout.Status
func _(v *rollout.Status) {
	_ = rollout.Status{
		Phase:            exactly[string](&v.Phase),
		Message:          exactly[string](&v.Message),
		Abort:            exactly[bool](&v.Abort),
		PromoteFull:      exactly[bool](&v.PromoteFull),
		StableRS:         exactly[string](&v.StableRS),
		CurrentPodHash:   exactly[string](&v.CurrentPodHash),
		CurrentStepIndex: exactly[int32](&v.CurrentStepIndex),
		Selector:         exactly[string](&v.Selector),
		Canary: exactly[struct {
			Weights        *rollout.Weights `json:"weights"`
			StablePingPong string           `json:"stablePingPong"`
		}](&v.Canary),
		BlueGreen: exactly[struct {
			ActiveSelector  string `json:"activeSelector"`
			PreviewSelector string `json:"previewSelector"`
		}](&v.BlueGreen),
		Conditions: exactly[[]struct {
			Type    string `json:"type"`
			Status  string `json:"status"`
			Message string `json:"message"`
		}](&v.Conditions),
	}
}

// rollout.Step
func _(v *rollout.Step) {
	_ = rollout.Step{
		SetWeight: exactly[*int32](&v.SetWeight),
		Pause: exactly[*struct {
			Duration rollout.IntOrString `json:"duration"`
		}](&v.Pause),
		SetCanaryScale: exactly[*struct {
			Weight             *int32 `json:"weight"`
			Replicas           *int32 `json:"replicas"`
			MatchTrafficWeight bool   `json:"matchTrafficWeight"`
		}](&v.SetCanaryScale),
		SetHeaderRoute: exactly[*rollout.SetHeaderRoute](&v.SetHeaderRoute),
		SetMirrorRoute: exactly[*rollout.SetMirrorRoute](&v.SetMirrorRoute),
		Experiment: exactly[*struct {
			Templates []struct {
				Name    string        `json:"name"`
				SpecRef string        `json:"specRef"`
				Weight  *int32        `json:"weight"`
				Service rollout.Named `json:"service"`
			} `json:"templates"`
		}](&v.Experiment),
		Analysis: exactly[*struct{}](&v.Analysis),
		Plugin:   exactly[*rollout.Named](&v.Plugin),
	}
	isComparable[rollout.Step]()
	signature[func(rollout.Step) string](rollout.Step.String)
}

// rollout.Sticky
func _(v *rollout.Sticky) {
	_ = rollout.Sticky{
		Header: exactly[string](&v.Header),
		Cookie: exactly[string](&v.Cookie),
	}
	isComparable[rollout.Sticky]()
}

// rollout.StringMatch
func _(v *rollout.StringMatch) {
	_ = rollout.StringMatch{
		Exact:  exactly[string](&v.Exact),
		Prefix: exactly[string](&v.Prefix),
		Regex:  exactly[string](&v.Regex),
	}
	isComparable[rollout.StringMatch]()
}

// rollout.TLSServer
func _(v *rollout.TLSServer) {
	_ = rollout.TLSServer{
		Name:    exactly[string](&v.Name),
		Secrets: exactly[[]rollout.ID](&v.Secrets),
	}
}

// rollout.Table
func _(v *rollout.Table) {
	_ = rollout.Table{
		Name:  exactly[string](&v.Name),
		Port:  exactly[uint32](&v.Port),
		Hosts: exactly[[]rollout.Host](&v.Hosts),
	}
}

// rollout.Template
func _(v *rollout.Template) {
	_ = rollout.Template{
		Labels:     exactly[map[string]string](&v.Labels),
		Containers: exactly[[]rollout.Container](&v.Containers),
	}
	signature[func(*rollout.Template, *jsontext.Decoder) error]((*rollout.Template).UnmarshalJSONFrom)
}

// rollout.Text
func _(v *rollout.Text) {
	_ = rollout.Text{
		Op:         exactly[rollout.Op](&v.Op),
		Value:      exactly[string](&v.Value),
		IgnoreCase: exactly[bool](&v.IgnoreCase),
	}
	isComparable[rollout.Text]()
}

// rollout.TrafficRouting
func _(v *rollout.TrafficRouting) {
	_ = rollout.TrafficRouting{
		Istio:            exactly[*rollout.IstioRouting](&v.Istio),
		Plugins:          exactly[map[string]json.RawMessage](&v.Plugins),
		ManagedRoutes:    exactly[[]rollout.Named](&v.ManagedRoutes),
		MaxTrafficWeight: exactly[*int32](&v.MaxTrafficWeight),
		Nginx:            exactly[*struct{}](&v.Nginx),
		ALB:              exactly[*struct{}](&v.ALB),
		SMI:              exactly[*struct{}](&v.SMI),
		Ambassador:       exactly[*struct{}](&v.Ambassador),
		AppMesh:          exactly[*struct{}](&v.AppMesh),
		Traefik:          exactly[*struct{}](&v.Traefik),
		Apisix:           exactly[*struct{}](&v.Apisix),
	}
	signature[func(rollout.TrafficRouting) bool](rollout.TrafficRouting.NamesRouter)
}

// rollout.Update
func _(v *rollout.Update) {
	_ = rollout.Update{
		Changes:         exactly[[]rollout.Change](&v.Changes),
		States:          exactly[[]*rollout.State](&v.States),
		Gone:            exactly[[]rollout.ID](&v.Gone),
		ProblemsChanged: exactly[bool](&v.ProblemsChanged),
	}
}

// rollout.Weight
func _(v *rollout.Weight) {
	_ = rollout.Weight{
		Weight:          exactly[int32](&v.Weight),
		ServiceName:     exactly[string](&v.ServiceName),
		PodTemplateHash: exactly[string](&v.PodTemplateHash),
	}
	isComparable[rollout.Weight]()
}

// rollout.Weights
func _(v *rollout.Weights) {
	_ = rollout.Weights{
		Canary:     exactly[rollout.Weight](&v.Canary),
		Stable:     exactly[rollout.Weight](&v.Stable),
		Additional: exactly[[]rollout.Weight](&v.Additional),
	}
}

// rollout.Workload
func _(v *rollout.Workload) {
	_ = rollout.Workload{
		Meta:     exactly[rollout.Meta](&v.Meta),
		Template: exactly[rollout.Template](&v.Template),
	}
	exactly[rollout.Ref](&v.Ref)
	exactly[rollout.Kind](&v.Kind)
	exactly[rollout.ID](&v.ID)
	exactly[string](&v.Namespace)
	exactly[string](&v.Name)
	exactly[string](&v.UID)
	exactly[string](&v.ResourceVersion)
	exactly[int64](&v.Generation)
	exactly[time.Time](&v.Created)
	exactly[map[string]string](&v.Labels)
	exactly[map[string]string](&v.Annotations)
	exactly[rollout.Ref](&v.Owner)
	exactly[bool](&v.Terminating)
	signature[func(rollout.Workload, rollout.ID) int](rollout.Workload.Compare)
	signature[func(*rollout.Workload) *rollout.Meta]((*rollout.Workload).Metadata)
	signature[func(rollout.Workload) string](rollout.Workload.String)
}
