package rollout

// The codes of this package.
const (
	CodeUnknownField      Code = "UnknownField"
	CodeInvalidConfig     Code = "InvalidConfig"
	CodeInvalidHost       Code = "InvalidHost"
	CodeUnknownGateway    Code = "UnknownGateway"
	CodeUnknownRule       Code = "UnknownRule"
	CodeNotServed         Code = "NotServed"
	CodeHostTaken         Code = "HostTaken"
	CodePathTaken         Code = "PathTaken"
	CodeGatewayNameTaken  Code = "GatewayNameTaken"
	CodeMissingPort       Code = "MissingPort"
	CodeUndeclaredPort    Code = "UndeclaredPort"
	CodeInvalidStep       Code = "InvalidStep"
	CodeUnlistedRoute     Code = "UnlistedRoute"
	CodeTooManyRoutes     Code = "TooManyRoutes"
	CodeHeaderMatchUnsaid Code = "HeaderMatchUnsaid"
	CodeSeveralPlugins    Code = "SeveralPlugins"
	CodeNoRouter          Code = "NoRouter"
	CodeStepsUnfollowed   Code = "StepsUnfollowed"
	CodeUnservableRule    Code = "UnservableRule"
	CodeUnusableBackend   Code = "UnusableBackend"
	CodeSharedService     Code = "SharedService"

	codeGatewayWithheld Code = "GatewayWithheld"
	codeHostContested   Code = "HostContested"
	codeBackendRemoved  Code = "BackendRemoved"
)
