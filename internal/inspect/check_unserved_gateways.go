package inspect

import (
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/internal/readers/gatewayapi"
	"github.com/rollout-xds/rollout-xds/internal/readers/istio"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// gatewaySpec has the fields of a Gateway API Gateway that the checks need.
type gatewaySpec struct {
	Class     string            `json:"gatewayClassName"`
	Listeners []gatewayListener `json:"listeners"`
	TLS       struct {
		Backend struct {
			ClientCertificateRef gatewayReference `json:"clientCertificateRef"`
		} `json:"backend"`
		Frontend frontendSpec `json:"frontend"`
	} `json:"tls"`
}

type gatewayListener struct {
	Protocol string `json:"protocol"`
	TLS      struct {
		CertificateRefs []gatewayReference `json:"certificateRefs"`
	} `json:"tls"`
}

func (l gatewayListener) servable() bool { return gatewayapi.SupportsProtocol(l.Protocol) }

// istioGatewaySpec has the fields of an Istio Gateway that the checks need.
type istioGatewaySpec struct {
	Selector map[string]string `json:"selector"`
	Servers  []istioServer     `json:"servers"`
}

type rawServers struct {
	Servers []json.RawMessage `json:"servers"`
}

type istioServer struct {
	TLS struct {
		CredentialName       string   `json:"credentialName"`
		CredentialNames      []string `json:"credentialNames"`
		CACertCredentialName string   `json:"caCertCredentialName"`
	} `json:"tls"`
}

// credentials names the Secrets of all servers.
func (g istioGatewaySpec) credentials() []string {
	var names []string
	for _, s := range g.Servers {
		names = append(names, s.TLS.CredentialNames...)
		if s.TLS.CredentialName != "" {
			names = append(names, s.TLS.CredentialName)
		}
	}
	return names
}

// noPortFix is for a Gateway that no flag would serve.
const noPortFix = "it has no port for HTTP, for TCP, or for TLS that is passed through or has a Secret; " +
	"UDP is not supported, so keep it where it is"

// unservedGateways finds the Gateway API Gateways whose class is not served.
func (c *checker) unservedGateways() []unserved {
	var found []unserved
	for _, e := range c.ofKind(input.KindGateway) {
		if c.sim.hasGateway(e.ID.String()) {
			continue
		}
		spec := specOf[gatewaySpec](e)
		cause := fmt.Sprintf("the class %q is not served, so this Gateway and its routes are not checked", spec.Class)
		fix, flag := c.howToServe(spec)
		found = append(found, unserved{warningAt(e, GatewayNotServed, "spec.gatewayClassName", cause, fix), flag})
	}
	return found
}

func (c *checker) howToServe(spec gatewaySpec) (fix, flag string) {
	if spec.Class == "" {
		return "name its class", ""
	}
	if !slices.ContainsFunc(spec.Listeners, gatewayListener.servable) {
		return noPortFix, ""
	}
	flag = "--gateway-class " + spec.Class
	fix = "to serve it, pass " + flag
	if c.objects[refTo(input.KindGatewayClass, "", spec.Class)] == nil {
		fix += ", or the GatewayClass's file if it names this controller"
	}
	return fix, flag
}

// unservedIstioGateways finds the Istio Gateways that select none of our gateways.
func (c *checker) unservedIstioGateways() []unserved {
	var found []unserved
	// Gateways with one selector share their proxies, and so one flag serves them all.
	flagBySelector := map[string]string{}
	for _, e := range c.ofKind(input.KindIstioGateway) {
		spec := specOf[istioGatewaySpec](e)
		isSelected := func(w istio.Workload) bool { return catalog.HasLabels(w.Labels, spec.Selector) }
		if slices.ContainsFunc(c.istioGateways, isSelected) {
			continue
		}
		selectorText := labels.ValidatedSetSelector(spec.Selector).String()
		cause := "no gateway has the labels " + selectorText +
			", so this Gateway and its VirtualServices are not checked"
		servers := specOf[rawServers](e).Servers
		if !slices.ContainsFunc(servers, istio.SupportsServer) {
			found = append(found, unserved{warning: warningAt(e, GatewayNotServed, "spec.selector", cause, noPortFix)})
			continue
		}
		flag, ok := flagBySelector[selectorText]
		if !ok {
			flag = c.istioGatewayFlag(c.proposeIstioGateway(e, spec), selectorText)
			flagBySelector[selectorText] = flag
		}
		fix := "the flag's namespace must be that of Istio's gateway pods, or their policies are missed; " +
			"to serve it, pass " + flag
		found = append(found, unserved{warningAt(e, GatewayNotServed, "spec.selector", cause, fix), flag})
	}
	return found
}

// proposeIstioGateway finds a free name for a gateway that would serve an Istio Gateway.
// Its namespace matters, as Secrets are looked for there. The best guess is that of the selected Deployment,
// then that of a Secret, and then the Gateway's own.
func (c *checker) proposeIstioGateway(e *manifest.Entry, spec istioGatewaySpec) input.ID {
	id := e.ID
	credentials := spec.credentials()
	for _, secret := range c.ofKind(input.KindSecret) {
		if slices.Contains(credentials, secret.Name) {
			id.Namespace = secret.Namespace
		}
	}
	for _, deployment := range c.ofKind(input.KindDeployment) {
		workload, ok := c.objects[deployment.Ref].(*input.Workload)
		if ok && catalog.HasLabels(workload.Template.Labels, spec.Selector) {
			id.Namespace = deployment.Namespace
		}
	}
	for c.isGatewayName(id) {
		id.Name += "-istio"
	}
	return id
}

// isGatewayName reports whether a name is taken by an --istio-gateway, or by a Gateway API Gateway.
func (c *checker) isGatewayName(id input.ID) bool {
	if c.objects[input.Ref{Kind: input.KindGateway, ID: id}] != nil {
		return true
	}
	return slices.ContainsFunc(c.istioGateways, func(w istio.Workload) bool { return w.ID == id })
}

// istioGatewayFlag also repeats the default gateway if that is in use, as any --istio-gateway replaces it.
func (c *checker) istioGatewayFlag(id input.ID, selector string) string {
	flag := fmt.Sprintf("--istio-gateway %s:%s", id, selector)
	isDefaultInUse := func(w istio.Workload) bool { return w.Implied && c.sim.hasGateway(w.String()) }
	if slices.ContainsFunc(c.istioGateways, isDefaultInUse) {
		flag += " --istio-gateway " + istio.DefaultWorkload
	}
	return flag
}
