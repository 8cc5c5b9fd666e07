package lab

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
)

// Trusting sends over TLS, with the client's present host as the server name, and trusts only this CA.
func (c Client) Trusting(ca Authority) Client {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca.Cert)
	dialer := tls.Dialer{Config: &tls.Config{ServerName: c.host, RootCAs: roots}}
	// The URL says http, so the transport takes the dialer's connection as it is.
	transport := &http.Transport{DialContext: dialer.DialContext, MaxIdleConnsPerHost: 32, DisableCompression: true}
	c.http = &http.Client{Transport: transport, CheckRedirect: c.http.CheckRedirect}
	c.t.Cleanup(c.http.CloseIdleConnections)
	return c
}
