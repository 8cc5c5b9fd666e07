package inspect

import (
	"strings"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// The Problems that only a check finds.
const (
	NoCanaryPods    rollout.Code = "NoCanaryPods"
	HiddenMatch     rollout.Code = "HiddenMatch"
	HiddenRule      rollout.Code = "HiddenRule"
	NoObjects       rollout.Code = "NoObjects"
	EmptyStep       rollout.Code = "EmptyStep"
	NoPreStop       rollout.Code = "NoPreStop"
	UnknownWorkload rollout.Code = "UnknownWorkload"

	InvalidSpec              rollout.Code = "InvalidSpec"
	AnalysisTemplateNotFound rollout.Code = "AnalysisTemplateNotFound"
	DroppedHeader            rollout.Code = "DroppedHeader"
	PortNotHTTP              rollout.Code = "PortNotHTTP"

	GatewayNotServed rollout.Code = "GatewayNotServed"
	RouteNotServed   rollout.Code = "RouteNotServed"
	RolloutNotServed rollout.Code = "RolloutNotServed"
	KindNotRead      rollout.Code = "KindNotRead"
	IngressNotServed rollout.Code = "IngressNotServed"
	NothingServed    rollout.Code = "NothingServed"
)

// Codes lists the code of every Problem, of whichever package, for --ignore.
// A test fails if it differs from the constants that are declared.
func Codes() []string {
	return strings.Fields(`
		APIServerUnreachable AnalysisTemplateNotFound BackendNeedsTLS BackendRefInvalid BackendRemoved
		CertificateRefInvalid CredentialNotFound DestinationNotFound DestinationRuleNotFound DroppedHeader
		DuplicateObject DuplicateProxyID EmptyStep FileInvalid FileUnfinished GatewayFieldIgnored GatewayNameTaken
		GatewayNotServed GatewayRefused GatewayWithheld GatewayWithoutProxy HeaderMatchUnsaid HiddenMatch HiddenRule
		HostContested HostTaken IgnoredIstioField IngressNotServed InvalidConfig InvalidHost InvalidIstioField
		InvalidSpec InvalidStep IstioMutualTLSRequired IstioPolicyNotEnforced IstioPortNotMapped IstioRouteNotFound
		IstioServerConflict KindNotRead KindUnreadable ListenerRefused MissingPort NoCanaryPods NoObjects NoPreStop
		NoRouter NotEncoded NotServed NothingServed ObjectUndecodable PathTaken PortNotHTTP RefNotPermitted
		ReferenceGrantIgnored RolloutNotServed RouteNotAttached RouteNotServed RouteRuleRefused SettingsInvalid
		SettingsTypeUnknown SettingsUnused SeveralPlugins SharedService StepsUnfollowed SubsetNotFound TooManyRoutes
		UndeclaredPort UnknownField UnknownGateway UnknownIstioField UnknownRule UnknownWorkload UnlistedRoute
		UnreachableIstioRule UnservableRule UnsupportedIstioField UnusableBackend VirtualServiceNotFound
		VirtualServiceNotServed`)
}
