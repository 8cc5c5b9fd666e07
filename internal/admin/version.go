package admin

import (
	"cmp"
	"strconv"

	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// CompareVersions orders two resourceVersions of one object.
func CompareVersions(a, b string) int {
	order, err := resourceversion.CompareResourceVersion(a, b)
	if err != nil {
		// One is empty, or came from a file. Order by length and then by text, so that an empty one is the oldest.
		return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
	}
	return order
}

// validVersion accepts a positive decimal number of up to 64 bits, or nothing.
func validVersion(version string) bool {
	if version == "" {
		return true
	}
	_, err := strconv.ParseUint(version, 10, 64)
	return err == nil && version[0] != '0'
}
