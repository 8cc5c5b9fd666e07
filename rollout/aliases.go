package rollout

import (
	"github.com/rollout-xds/rollout-xds/internal/spelling"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// These names keep programs compiling that were written before packages input and traffic existed.
// New code uses those packages, and a new name gets no alias.

// The types that package input documents.
//
//nolint:revive // An alias needs no comment of its own.
type (
	BlueGreenStrategy   = input.BlueGreenStrategy
	CanaryStrategy      = input.CanaryStrategy
	Code                = input.Code
	Container           = input.Container
	ContainerPort       = input.ContainerPort
	Document            = input.Document
	EndpointSlice       = input.EndpointSlice
	EphemeralMetadata   = input.EphemeralMetadata
	FieldError          = input.FieldError
	ID                  = input.ID
	IntOrString         = input.IntOrString
	IstioRouting        = input.IstioRouting
	IstioVirtualService = input.IstioVirtualService
	Kind                = input.Kind
	Meta                = input.Meta
	Named               = input.Named
	Object              = input.Object
	Pod                 = input.Pod
	PrivateKey          = input.PrivateKey
	Problem             = input.Problem
	Ref                 = input.Ref
	Requirement         = input.Requirement
	Resource            = input.Resource
	Rollout             = input.Rollout
	Secret              = input.Secret
	Selector            = input.Selector
	Service             = input.Service
	ServicePort         = input.ServicePort
	SetHeaderRoute      = input.SetHeaderRoute
	SetMirrorRoute      = input.SetMirrorRoute
	Severity            = input.Severity
	SliceEndpoint       = input.SliceEndpoint
	Spec                = input.Spec
	Status              = input.Status
	Step                = input.Step
	StringMatch         = input.StringMatch
	Template            = input.Template
	TrafficRouting      = input.TrafficRouting
	Weight              = input.Weight
	Weights             = input.Weights
	Workload            = input.Workload
)

// The constants that package input documents.
const (
	CodeGatewayNameTaken      = input.CodeGatewayNameTaken
	CodeHeaderMatchUnsaid     = input.CodeHeaderMatchUnsaid
	CodeHostTaken             = input.CodeHostTaken
	CodeInvalidConfig         = input.CodeInvalidConfig
	CodeInvalidHost           = input.CodeInvalidHost
	CodeInvalidStep           = input.CodeInvalidStep
	CodeMissingPort           = input.CodeMissingPort
	CodeNoRouter              = input.CodeNoRouter
	CodeNotServed             = input.CodeNotServed
	CodePathTaken             = input.CodePathTaken
	CodeSeveralPlugins        = input.CodeSeveralPlugins
	CodeSharedService         = input.CodeSharedService
	CodeStepsUnfollowed       = input.CodeStepsUnfollowed
	CodeTooManyRoutes         = input.CodeTooManyRoutes
	CodeUndeclaredPort        = input.CodeUndeclaredPort
	CodeUnknownField          = input.CodeUnknownField
	CodeUnknownGateway        = input.CodeUnknownGateway
	CodeUnknownRule           = input.CodeUnknownRule
	CodeUnlistedRoute         = input.CodeUnlistedRoute
	CodeUnservableRule        = input.CodeUnservableRule
	CodeUnusableBackend       = input.CodeUnusableBackend
	ConfigAnnotation          = input.ConfigAnnotation
	Error                     = input.Error
	GatewayAPIPlugin          = input.GatewayAPIPlugin
	HashLabel                 = input.HashLabel
	KindAuthorizationPolicy   = input.KindAuthorizationPolicy
	KindBackendTLSPolicy      = input.KindBackendTLSPolicy
	KindDeployment            = input.KindDeployment
	KindDestinationRule       = input.KindDestinationRule
	KindEndpointSlice         = input.KindEndpointSlice
	KindGRPCRoute             = input.KindGRPCRoute
	KindGateway               = input.KindGateway
	KindGatewayClass          = input.KindGatewayClass
	KindHTTPRoute             = input.KindHTTPRoute
	KindIstioGateway          = input.KindIstioGateway
	KindNamespace             = input.KindNamespace
	KindPod                   = input.KindPod
	KindReferenceGrant        = input.KindReferenceGrant
	KindReplicaSet            = input.KindReplicaSet
	KindRequestAuthentication = input.KindRequestAuthentication
	KindRollout               = input.KindRollout
	KindSecret                = input.KindSecret
	KindService               = input.KindService
	KindVirtualService        = input.KindVirtualService
	PluginName                = input.PluginName
	RevisionAnnotation        = input.RevisionAnnotation
	Warning                   = input.Warning
)

// The types that package traffic documents.
//
//nolint:revive // An alias needs no comment of its own.
type (
	Backend       = traffic.Backend
	BaseRoute     = traffic.BaseRoute
	CORS          = traffic.CORS
	Certificate   = traffic.Certificate
	Change        = traffic.Change
	Cluster       = traffic.Cluster
	ClusterParts  = traffic.ClusterParts
	Condition     = traffic.Condition
	Destination   = traffic.Destination
	Endpoint      = traffic.Endpoint
	Endpoints     = traffic.Endpoints
	Fault         = traffic.Fault
	Gateway       = traffic.Gateway
	Header        = traffic.Header
	HeaderEdits   = traffic.HeaderEdits
	Headers       = traffic.Headers
	Host          = traffic.Host
	Listener      = traffic.Listener
	ManagedRoute  = traffic.ManagedRoute
	Match         = traffic.Match
	Mirror        = traffic.Mirror
	MirrorBackend = traffic.MirrorBackend
	Op            = traffic.Op
	PathRewrite   = traffic.PathRewrite
	Placement     = traffic.Placement
	Plan          = traffic.Plan
	Policy        = traffic.Policy
	Redirect      = traffic.Redirect
	Response      = traffic.Response
	Retry         = traffic.Retry
	Revision      = traffic.Revision
	Role          = traffic.Role
	Route         = traffic.Route
	RouteKind     = traffic.RouteKind
	Scope         = traffic.Scope
	Share         = traffic.Share
	State         = traffic.State
	Sticky        = traffic.Sticky
	TLSServer     = traffic.TLSServer
	Table         = traffic.Table
	Text          = traffic.Text
)

// The constants that package traffic documents.
const (
	Active          = traffic.Active
	Base            = traffic.Base
	Canary          = traffic.Canary
	Exact           = traffic.Exact
	Experiment      = traffic.Experiment
	HeaderRoute     = traffic.HeaderRoute
	MaxRegexProgram = traffic.MaxRegexProgram
	MirrorRoute     = traffic.MirrorRoute
	Prefix          = traffic.Prefix
	Present         = traffic.Present
	Preview         = traffic.Preview
	Regex           = traffic.Regex
	Segment         = traffic.Segment
	Stable          = traffic.Stable
)

// Decode is [input.Decode].
func Decode(kind Kind, data []byte) (Object, error) { return input.Decode(kind, data) }

// Resources is [input.Resources].
func Resources() []Resource { return input.Resources() }

// Nearest returns the candidate that name is most likely a misspelling of, or "" if none is close.
func Nearest(name string, candidates []string) string { return spelling.Nearest(name, candidates) }
