package main

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/readers/gatewayapi"
	"github.com/rollout-xds/rollout-xds/internal/readers/istio"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// gatewayFlags say which gateways exist. serve and the offline commands share them, so that both see
// the same routes.
type gatewayFlags struct {
	builtIn        []string
	mesh           string
	shortNames     string
	bindAddress    string
	portOffset     uint16
	classes        []string
	istio          []string
	ignorePolicies bool
	// status is set by serve alone.
	status *gatewayapi.StatusWriter
}

func (f *gatewayFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.builtIn, "gateway", []string{"default=0.0.0.0:10000"},
		"a built-in gateway, and where its proxies listen, as `NAME=HOST:PORT`; repeatable")
	flags.StringVar(&f.mesh, "mesh-gateway", "", "the `NAME` of the built-in gateway that serves internal names")
	flags.StringVar(&f.shortNames, "mesh-short-names", "",
		"the `NAMESPACE` whose Services the mesh gateway also serves by their short names, such as stock")
	flags.StringArrayVar(&f.classes, "gateway-class", nil,
		"also serve the Gateways of another controller's class `NAME`, writing no status; repeatable")
	flags.StringArrayVar(&f.istio, "istio-gateway", nil,
		"a gateway that serves the Istio Gateways that select its labels, as `NAMESPACE/NAME:key=value,...`; "+
			"repeatable (default "+istio.DefaultWorkload+")")
	flags.BoolVar(&f.ignorePolicies, "istio-ignore-policies", false,
		"serve a gateway that an AuthorizationPolicy or RequestAuthentication applies to, without enforcing it")
	flags.StringVar(&f.bindAddress, "bind-address", "0.0.0.0", "the `IP` on which the proxies of Gateway objects listen")
	flags.Uint16Var(&f.portOffset, "port-offset", 0,
		"add `N` to the ports of Gateway objects, so that Envoy needs no root")
}

var gatewayName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`)

func (f *gatewayFlags) builtInGateways() ([]traffic.Gateway, error) {
	var gateways []traffic.Gateway
	find := func(name string) int {
		return slices.IndexFunc(gateways, func(g traffic.Gateway) bool { return g.Name == name })
	}
	for _, value := range f.builtIn {
		name, address, _ := strings.Cut(value, "=")
		at, err := netip.ParseAddrPort(address)
		if err != nil || at.Port() == 0 {
			return nil, usagef("--gateway %q: give a name, an IP address and a port, as in default=0.0.0.0:10000", value)
		}
		if !gatewayName.MatchString(name) {
			return nil, usagef("--gateway %q: a name has only lower-case letters, digits, dashes and dots", value)
		}
		if find(name) >= 0 {
			return nil, usagef("--gateway %q: that name is given twice", value)
		}
		listener := traffic.Listener{Address: at.Addr().String(), Port: uint32(at.Port())}
		gateways = append(gateways, traffic.Gateway{Name: name, Listeners: []traffic.Listener{listener}})
	}
	if f.mesh != "" && find(f.mesh) < 0 {
		return nil, usagef("--mesh-gateway %q: no --gateway has that name; add --gateway %s=0.0.0.0:10000",
			f.mesh, f.mesh)
	}
	if err := f.checkShortNames(); err != nil {
		return nil, err
	}
	if _, err := netip.ParseAddr(f.bindAddress); err != nil {
		return nil, usagef("--bind-address %q: not an IP address", f.bindAddress)
	}
	return gateways, nil
}

func (f *gatewayFlags) checkShortNames() error {
	switch {
	case f.shortNames == "":
		return nil
	case f.mesh == "":
		return usagef("--mesh-short-names %q: there is no mesh gateway; add --mesh-gateway", f.shortNames)
	case len(validation.IsDNS1123Label(f.shortNames)) > 0:
		return usagef("--mesh-short-names %q: give the name of one namespace", f.shortNames)
	}
	return nil
}

// options gives the Planner its gateways and Readers.
func (f *gatewayFlags) options() (rollout.Options, error) {
	gateways, err := f.builtInGateways()
	if err != nil {
		return rollout.Options{}, err
	}
	istioOptions, err := f.istioOptions()
	if err != nil {
		return rollout.Options{}, err
	}
	gatewayAPI := gatewayapi.NewReader(gatewayapi.Options{
		Classes:     f.classes,
		BindAddress: f.bindAddress,
		PortOffset:  uint32(f.portOffset),
		Status:      f.status,
	})
	readers := []readers.Reader{gatewayAPI, istio.NewReader(istioOptions)}
	return rollout.Options{Gateways: gateways, MeshGateway: f.mesh, MeshShortNames: f.shortNames, Staged: readers}, nil
}

func (f *gatewayFlags) istioOptions() (istio.Options, error) {
	o := istio.Options{BindAddress: f.bindAddress, PortOffset: uint32(f.portOffset), IgnorePolicies: f.ignorePolicies}
	values := f.istio
	if len(values) == 0 {
		values = []string{istio.DefaultWorkload}
	}
	for _, value := range values {
		w, err := istio.ParseWorkload(value)
		if err != nil {
			return o, usagef("--istio-gateway %q: %v", value, err)
		}
		if slices.ContainsFunc(o.Workloads, func(other istio.Workload) bool { return other.ID == w.ID }) {
			return o, usagef("--istio-gateway %q: that name is given twice; join its labels with commas", value)
		}
		w.Implied = len(f.istio) == 0
		o.Workloads = append(o.Workloads, w)
	}
	return o, nil
}
