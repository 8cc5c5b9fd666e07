package inspect

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/internal/readers/istio"
	"github.com/rollout-xds/rollout-xds/rollout"
)

type gatewaySpec struct {
	Class     string            `json:"gatewayClassName"`
	Listeners []gatewayListener `json:"listeners"`
}

type gatewayListener struct {
	Protocol string `json:"protocol"`
	TLS      struct {
		CertificateRefs []gatewayReference `json:"certificateRefs"`
	} `json:"tls"`
}

func (l gatewayListener) servable() bool { return l.Protocol == "HTTP" || l.Protocol == "HTTPS" }

type istioGatewaySpec struct {
	Selector map[string]string `json:"selector"`
	Servers  []istioServer     `json:"servers"`
}

type istioServer struct {
	Port struct {
		Protocol string `json:"protocol"`
	} `json:"port"`
	TLS struct {
		Mode            string   `json:"mode"`
		CredentialName  string   `json:"credentialName"`
		CredentialNames []string `json:"credentialNames"`
	} `json:"tls"`
}

func (s istioServer) servable() bool {
	switch strings.ToUpper(s.Port.Protocol) {
	case "HTTP", "HTTP2", "GRPC":
		return s.TLS.Mode == "" || s.TLS.Mode == "SIMPLE"
	case "HTTPS":
		return s.TLS.Mode == "SIMPLE"
	}
	return false
}

func (g istioGatewaySpec) credentials() (names []string) {
	for _, s := range g.Servers {
		names = append(names, s.TLS.CredentialNames...)
		if s.TLS.CredentialName != "" {
			names = append(names, s.TLS.CredentialName)
		}
	}
	return names
}

const noHTTPFix = "it has no port for HTTP, or for HTTPS with only a server certificate, so keep it where it is"

// passedGateways finds the Gateways of both APIs that are not served.
func (v *survey) passedGateways() (passed []omission) {
	for _, e := range v.ofKind(rollout.KindGateway) {
		if slices.ContainsFunc(v.scene.Gateways(), func(g rollout.Gateway) bool { return g.Name == e.ID.String() }) {
			continue
		}
		spec := specOf[gatewaySpec](e)
		flag := "--gateway-class " + spec.Class
		fix := "to serve it, pass " + flag
		switch {
		case spec.Class == "":
			flag = ""
			fix = "name its class"
		case !slices.ContainsFunc(spec.Listeners, gatewayListener.servable):
			flag = ""
			fix = noHTTPFix
		case v.objects[refTo(rollout.KindGatewayClass, "", spec.Class)] == nil:
			fix += ", or the GatewayClass's file if it names this controller"
		}
		cause := fmt.Sprintf("the class %q is not served, so this Gateway and its routes are not checked", spec.Class)
		passed = append(passed, omission{warningAt(e, GatewayNotServed, "spec.gatewayClassName", cause, fix), flag})
	}
	return append(passed, v.passedIstioGateways()...)
}

func (v *survey) passedIstioGateways() (passed []omission) {
	flags := map[string]string{}
	for _, e := range v.ofKind(rollout.KindIstioGateway) {
		spec := specOf[istioGatewaySpec](e)
		if slices.ContainsFunc(v.workloads, func(w istio.Workload) bool { return fits(spec.Selector, w.Labels) }) {
			continue
		}
		labels := labelText(spec.Selector)
		cause := fmt.Sprintf("no gateway has the labels %s, so this Gateway and its VirtualServices are not checked", labels)
		if !slices.ContainsFunc(spec.Servers, istioServer.servable) {
			passed = append(passed, omission{Problem: warningAt(e, GatewayNotServed, "spec.selector", cause, noHTTPFix)})
			continue
		}
		// Gateways with one selector share their proxies.
		if flags[labels] == "" {
			flags[labels] = fmt.Sprintf("--istio-gateway %s:%s%s", v.istioGatewayName(e, spec), labels, v.defaultIstioFlag())
		}
		fix := "the flag's namespace must be that of Istio's gateway pods, or their policies are missed; to serve it, pass " + flags[labels]
		passed = append(passed, omission{warningAt(e, GatewayNotServed, "spec.selector", cause, fix), flags[labels]})
	}
	return passed
}

// istioGatewayName proposes a name that is free. Its namespace matters, as Secrets are looked for there.
func (v *survey) istioGatewayName(e *manifest.Entry, spec istioGatewaySpec) rollout.ID {
	id := e.ID
	credentials := spec.credentials()
	for _, secret := range v.ofKind(rollout.KindSecret) {
		if slices.Contains(credentials, secret.Name) {
			id.Namespace = secret.Namespace
		}
	}
	for _, d := range v.ofKind(rollout.KindDeployment) {
		if w, ok := v.objects[d.Ref].(*rollout.Workload); ok && fits(spec.Selector, w.Template.Labels) {
			id.Namespace = d.Namespace
		}
	}
	taken := func(w istio.Workload) bool { return w.ID == id }
	for slices.ContainsFunc(v.workloads, taken) || v.objects[rollout.Ref{Kind: rollout.KindGateway, ID: id}] != nil {
		id.Name += "-istio"
	}
	return id
}

// defaultIstioFlag keeps the default gateway if it is in use: any --istio-gateway replaces it.
func (v *survey) defaultIstioFlag() string {
	for _, w := range v.workloads {
		if w.Implied && slices.ContainsFunc(v.scene.Gateways(), func(g rollout.Gateway) bool { return g.Name == w.String() }) {
			return " --istio-gateway " + istio.DefaultWorkload
		}
	}
	return ""
}

func labelText(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return strings.Join(pairs, ",")
}
