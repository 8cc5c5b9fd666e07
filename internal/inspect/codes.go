package inspect

import (
	"strings"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// The Problems that only a check finds.
const (
	NoCanaryPods    input.Code = "NoCanaryPods"
	HiddenMatch     input.Code = "HiddenMatch"
	HiddenRule      input.Code = "HiddenRule"
	NoObjects       input.Code = "NoObjects"
	EmptyStep       input.Code = "EmptyStep"
	NoPreStop       input.Code = "NoPreStop"
	UnknownWorkload input.Code = "UnknownWorkload"

	InvalidSpec              input.Code = "InvalidSpec"
	AnalysisTemplateNotFound input.Code = "AnalysisTemplateNotFound"
	NoGuard                  input.Code = "NoGuard"
	DroppedHeader            input.Code = "DroppedHeader"
	LiteralVariable          input.Code = "LiteralVariable"
	PortNotHTTP              input.Code = "PortNotHTTP"
	PortTLSDiffers           input.Code = "PortTLSDiffers"
	AliasUnreachable         input.Code = "AliasUnreachable"
	PeerAddressHidden        input.Code = "PeerAddressHidden"

	GatewayNotServed input.Code = "GatewayNotServed"
	RouteNotServed   input.Code = "RouteNotServed"
	RolloutNotServed input.Code = "RolloutNotServed"
	KindNotRead      input.Code = "KindNotRead"
	IngressNotServed input.Code = "IngressNotServed"
	NothingServed    input.Code = "NothingServed"
)

// Codes lists the code of every Problem, of whichever package, for --ignore.
// A test fails if it differs from the constants that are declared.
func Codes() []string {
	return strings.Fields(`
		APIServerUnreachable AliasIncomplete AliasUnreachable
		AnalysisTemplateNotFound BackendNeedsTLS BackendRefInvalid BackendRemoved
		BackendTLSDiffers BackendTLSUnusable CACertificateRefInvalid CannotGuard CannotRescue CertificateRefInvalid
		ClientsNotVerified CredentialNotFound DestinationNotFound DestinationRuleNotFound DroppedHeader
		DuplicateObject DuplicateProxyID EmptyStep FileInvalid FileUnfinished GatewayFieldIgnored GatewayNameTaken
		GatewayNotServed GatewayRefused GatewayWithheld GatewayWithoutProxy HeaderMatchUnsaid HiddenMatch HiddenRule
		HostContested HostTaken IgnoredIstioField IngressNotServed InternalNameExposed InternalNameNotServed
		InvalidConfig InvalidHost InvalidIstioField
		InvalidSpec InvalidStep IstioMutualTLSRequired IstioPolicyNotEnforced IstioPortNotMapped IstioRouteNotFound
		IstioServerConflict KindNotRead KindUnreadable ListenerRefused ListenerSetRefused LiteralVariable
		MissingPort NeedsHTTP NoCanaryPods NoGuard NoObjects NoPreStop NoRouter NotEncoded NotServed NothingServed
		ObjectUndecodable PathTaken PeerAddressHidden PoliciesNotApplied PolicyUnusable PortNotHTTP
		PortTLSDiffers RefNotPermitted
		ReferenceGrantIgnored RolloutNotServed RouteNotAttached RouteNotServed RouteRuleRefused SettingsInvalid
		SettingsTypeUnknown SettingsUnused SeveralPlugins SharedService ShortNameAmbiguous
		StepsUnfollowed SubsetNotFound
		TLSPolicyNotAttached TLSPolicyRefused TimeoutUnused TooManyRoutes UndeclaredPort UnknownField UnknownGateway
		UnknownIstioField UnknownPolicy UnknownRule UnknownWorkload UnlistedRoute UnreachableIstioRule
		UnservableRule UnsupportedIstioField UnusableBackend VerdictUnread VirtualServiceNotFound
		VirtualServiceNotServed`)
}
