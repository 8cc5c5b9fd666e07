package gatewayapi

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The types of condition, which Gateways, listeners and routes spell alike. These are true when all is well.
const (
	accepted     = "Accepted"
	programmed   = "Programmed"
	resolvedRefs = "ResolvedRefs"
)

// The error conditions are true when something is wrong, and are otherwise left out.
const (
	conflicted       = "Conflicted"
	overlapping      = "OverlappingTLSConfig"
	insecureFrontend = "InsecureFrontendValidationMode"
	partiallyInvalid = "PartiallyInvalid"
)

// optionalConditions are removed when they are not wanted. A Gateway has resolvedRefs only with a client certificate.
var optionalConditions = []string{conflicted, overlapping, insecureFrontend, partiallyInvalid, resolvedRefs}

// condition is true unless there is a fault.
func condition(conditionType string, f *fault) metav1.Condition {
	if f == nil {
		return metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: conditionType}
	}
	return metav1.Condition{Type: conditionType, Status: metav1.ConditionFalse, Reason: f.reason, Message: f.message()}
}

// appendErrorCondition adds nothing if there is no fault.
func appendErrorCondition(conditions []metav1.Condition, conditionType string, f *fault) []metav1.Condition {
	if f == nil {
		return conditions
	}
	c := condition(conditionType, f)
	c.Status = metav1.ConditionTrue
	return append(conditions, c)
}

// message is "FIELD: CAUSE; FIX", less a field or a fix that is empty.
func (f *fault) message() string {
	message := f.field + ": " + f.cause + "; " + f.fix
	message = strings.TrimPrefix(message, ": ")
	return strings.TrimSuffix(message, "; ")
}
