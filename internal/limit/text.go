// Package limit bounds what a user's text can cost: YAML before it is expanded, and the messages that quote it.
package limit

import "strings"

const ellipsis = " ... "

// The sizes in bytes to which the parts of a message to a user are clipped.
const (
	MaxField   = 512
	MaxMessage = 1024
)

// Clip cuts the middle out of a text of over size bytes. It keeps both ends because a message that
// quotes a long value has its subject before the value, and its reason after it.
func Clip(text string, size int) string {
	if len(text) <= size {
		return text
	}
	half := (size - len(ellipsis)) / 2
	return strings.ToValidUTF8(text[:half]+ellipsis+text[len(text)-half:], "")
}
