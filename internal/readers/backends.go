package readers

import (
	"cmp"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// NamedPort is a port of a Service. With no name it stands for all of them.
type NamedPort struct {
	Service input.ID
	Name    string
}

// Pods are some pods that a rule leads to, and their port.
type Pods struct {
	// Source is the rule's object, which may be a Rollout.
	Source    input.Ref
	Namespace string
	// Template is a Rollout's, or else has only the labels that a Service selects.
	Template input.Template
	// Subset has the labels of the backend's subset, if any.
	Subset map[string]string
	// Target is a container port's name or number. It is empty for the first.
	Target string
	// Service and Port are zero for the pods of a Rollout that no Service leads to.
	Service input.ID
	Port    int32
}

// AddCredential gives what a BackendTLS names. A gateway gets it only while one of its rules needs it.
// Several jobs may give one name, with the same content. A backend whose credential nobody gives answers 500.
func (s *Stages) AddCredential(c traffic.Credential) { s.out.Credentials.Add(c.Name, c) }

// SetPortTLS says that a Service's port takes only TLS. That holds for the hosts of a Rollout's config too.
func (s *Stages) SetPortTLS(port NamedPort, tls traffic.BackendTLS) {
	s.out.portTLS.Add(port, tls)
	s.out.hasPortTLS.Add(port.Service, struct{}{})
}

// HasPortTLS reports whether SetPortTLS was given any port of a Service.
func (o *Output) HasPortTLS(service input.ID) bool { return o.hasPortTLS.Has(service) }

// PortTLS is what SetPortTLS was given for the port, or else for its whole Service.
func (o *Output) PortTLS(port NamedPort) traffic.BackendTLS {
	return cmp.Or(o.portTLS.One(port), o.portTLS.One(NamedPort{Service: port.Service}))
}

// NeedForTLS names what must be readable to know the TLS of a Service's ports. The zero Service stands for all.
func (s *Stages) NeedForTLS(service input.ID, object input.Ref) { s.out.tlsNeeds.Add(service, object) }

// UsePortTLS adds what NeedForTLS was given for a Service to the Needs of a gateway.
func (o *Output) UsePortTLS(gateway string, service input.ID) {
	for _, object := range append(o.tlsNeeds.Get(input.ID{}), o.tlsNeeds.Get(service)...) {
		o.needed.Add(need{gateway, object}, struct{}{})
	}
}

// SetSidecarExemption gives the test for pods that must get plain text though they have a sidecar. bind's jobs call it,
// for any Reader's rules, so it may look where a job may.
func (s *Stages) SetSidecarExemption(exempt func(Pods) bool) { s.out.sidecarExemption = exempt }

// IsExemptFromSidecarTLS is false if no Reader has given a test.
func (o *Output) IsExemptFromSidecarTLS(pods Pods) bool {
	return o.sidecarExemption != nil && o.sidecarExemption(pods)
}
