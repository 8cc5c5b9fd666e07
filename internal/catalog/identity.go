package catalog

import "maps"

// SetTrustDomains takes the trust domain of each gateway whose proxies have an Istio identity.
func (o *Objects) SetTrustDomains(byGateway map[string]string) {
	if !maps.Equal(o.trustDomains, byGateway) {
		o.trustDomains = byGateway
		o.trustDomainsChange.Touch(struct{}{})
	}
}

// TrustDomain is empty unless the gateway's proxies have an Istio identity.
func (o *Objects) TrustDomain(gateway string) string {
	o.trustDomainsChange.Read(struct{}{})
	return o.trustDomains[gateway]
}

// AnyIstioIdentity reports whether the proxies of some gateway have one.
func (o *Objects) AnyIstioIdentity() bool {
	o.trustDomainsChange.Read(struct{}{})
	return len(o.trustDomains) > 0
}
