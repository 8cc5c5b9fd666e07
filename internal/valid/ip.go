package valid

import (
	"net/netip"
	"strings"
)

// The IP families, as a Service spells them.
const (
	IPv4 = "IPv4"
	IPv6 = "IPv6"
)

// IsIP accepts an address with no zone.
func IsIP(s string) bool {
	addr, err := netip.ParseAddr(s)
	return err == nil && addr.Zone() == ""
}

// FamilyOf gives the family of an address that IsIP accepts.
func FamilyOf(ip string) string {
	if strings.Contains(ip, ":") {
		return IPv6
	}
	return IPv4
}
