package input

// The codes of the Planner's Problems. The readers and the sources of objects declare their own.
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
)
