package traffic

import (
	"fmt"
	"strings"
)

// Forwarder passes the connections of a TCP port, or of one SNI name, on to pods. It stands where HTTP has a Table.
type Forwarder struct {
	// Name is from ForwarderName.
	Name string `json:"name"`
	Port uint32 `json:"port"`
	// SNI is the Name of one of the listener's Forwarded. It is empty on a TCP listener.
	SNI string `json:"sni,omitempty"`
	// EndsTLS says that its connections are decrypted.
	EndsTLS bool `json:"endsTLS,omitempty"`
	// Route has no match, and of a Policy only the idle timeout. Where HTTP would get an error, as with no Route at
	// all, the connection is closed.
	Route *Route `json:"route,omitempty"`
}

// Filter is its name in a proxy, and in a Placement's Tables. A proxy gets listeners and Forwarders apart. With one
// name for both modes, it could send decrypted bytes to the clusters that were meant for the client's own TLS.
func (f Forwarder) Filter() string {
	if f.EndsTLS {
		return f.Name + "/ended"
	}
	return f.Name
}

// Filter is that of the Forwarder for one of a listener's Forwarded. The zero value stands for a TCP listener.
func (s TLSServer) Filter(port uint32) string {
	return Forwarder{Name: ForwarderName(port, s.Name), EndsTLS: len(s.Secrets) > 0}.Filter()
}

// ForwarderName is tcp://*:PORT, or with an SNI name tls://NAME:PORT.
func ForwarderName(port uint32, sni string) string {
	if sni == "" {
		return fmt.Sprintf("tcp://*:%d", port)
	}
	return fmt.Sprintf("tls://%s:%d", sni, port)
}

// IsForwarder tells the name of a Forwarder from that of a Table, or of a host.
func IsForwarder(name string) bool { return strings.Contains(name, "://") }
