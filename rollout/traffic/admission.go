package traffic

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
)

// ClientCheck is what a TLSServer asks of its clients. The zero value asks for no certificate.
type ClientCheck struct {
	// CA names a Credential, so that a rotation changes no listener. If no Reader gives it, every handshake fails.
	CA   string     `json:"ca,omitempty"`
	Mode ClientMode `json:"mode,omitempty"`
	// Names are host names, IP addresses, URIs and email addresses. The certificate needs one, if there are any.
	Names Names `json:"names,omitempty"`
	// KeyHashes are SHA-256 hashes of public keys in base64, and Hashes those of whole certificates in hex.
	// If there are any, one of either kind must fit.
	KeyHashes Names `json:"keyHashes,omitempty"`
	Hashes    Names `json:"hashes,omitempty"`
}

// ClientMode says which clients a ClientCheck lets in.
type ClientMode string

// The modes. Only the first goes with names or hashes.
const (
	// ValidClients have a valid certificate.
	ValidClients ClientMode = ""
	// ValidOrAnonymousClients have a valid certificate, or none.
	ValidOrAnonymousClients ClientMode = "optional"
	// AnyClients are asked for a certificate, and let in whatever they show.
	AnyClients ClientMode = "unverified"
)

// ID is the same for equal checks, and empty for the zero value.
func (c ClientCheck) ID() string {
	if c == (ClientCheck{}) {
		return ""
	}
	hash := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q", c.CA, c.Mode, c.Names, c.KeyHashes, c.Hashes))
	return hex.EncodeToString(hash[:16])
}

// Describe completes "the server ...".
func (c ClientCheck) Describe() string {
	switch {
	case c == ClientCheck{}:
		return "asks for no client certificate"
	case c.Mode == AnyClients:
		return "asks for a client certificate, but lets in a client with a bad one or none"
	case c.Mode == ValidOrAnonymousClients:
		return "lets in a client with a valid certificate, or with none"
	}
	text := "lets in only a client with a valid certificate"
	if c.Names != "" {
		text += " for " + strings.Join(c.Names.List(), " or ")
	}
	if c.KeyHashes != "" || c.Hashes != "" {
		text += ", whose hash is listed"
	}
	return text
}

// Admission says which connections of a TLS listener may ask for a Host. A request on any other is answered 421.
// It is in the table, and so holds at once for connections that are already open.
type Admission struct {
	// Servers has, for each of the Host's Names, the TLSServer that it belongs to, or "" for none. All wildcards of
	// a Host have the same. It is nil unless the listener is Isolated.
	Servers []string `json:"servers,omitempty"`
	// Check is the ID of the ClientCheck that the connection must have been opened with.
	Check string `json:"check,omitempty"`
	// PlainHost refuses a Host such as "a.test.." or "a.test:1:2". It would fall to a wildcard, and the pods could
	// still take it for a host with another Check.
	PlainHost bool `json:"plainHost,omitempty"`
}
