package settings

import (
	"cmp"
	"path"
	"regexp"

	"github.com/rollout-xds/rollout-xds/internal/valid"
)

const defaultTrustDomain = "cluster.local"

// trustDomainForm is the SPIFFE standard's.
var trustDomainForm = regexp.MustCompile(`^[a-z0-9._-]{1,255}$`)

// TrustDomains has that of each gateway whose proxies have an Istio identity.
func (f *File) TrustDomains() map[string]string {
	if f == nil {
		return nil
	}
	domains := map[string]string{}
	for name, g := range f.gateways {
		if g.IstioCertificates != "" {
			domains[name] = cmp.Or(g.trustDomain, defaultTrustDomain)
		}
	}
	return domains
}

func (g *gateway) readIstioCertificates(n node) {
	folder, ok := n.text()
	if !ok || folder == "" {
		return
	}
	if !path.IsAbs(folder) || valid.CheckText(folder) != nil {
		n.fail("give the folder's path in the proxy's container, as in /etc/istio-output-certs",
			"%q is not an absolute path", folder)
	}
	g.IstioCertificates = path.Clean(folder)
}

func (g *gateway) readTrustDomain(n node) {
	domain, ok := n.text()
	if ok && !trustDomainForm.MatchString(domain) {
		n.fail("give the mesh's trustDomain, as in "+defaultTrustDomain, "%q is not a trust domain", domain)
	}
	g.trustDomain = domain
}
