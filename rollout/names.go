package rollout

import (
	"regexp"
	"strconv"
	"strings"
)

// maxName is the longest name that Kubernetes gives an object.
const maxName = 253

var labelValue = regexp.MustCompile(`^[-.0-9A-Za-z_]{1,253}$`)

// alphabet is a set of bytes. It tests a long name many times faster than a regexp does.
type alphabet [256]bool

func newAlphabet(letters string) *alphabet {
	var a alphabet
	for i := range len(letters) {
		a[letters[i]] = true
	}
	return &a
}

// spells is false for an empty word.
func (a *alphabet) spells(word string) bool {
	for i := range len(word) {
		if !a[word[i]] {
			return false
		}
	}
	return word != ""
}

var (
	dnsLetters   = newAlphabet("abcdefghijklmnopqrstuvwxyz0123456789-")
	tokenLetters = newAlphabet("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-!#$%&'*+.^_`|~")
)

func isDNSName(s string) bool {
	if len(s) > maxName {
		return false
	}
	for label := range strings.SplitSeq(s, ".") {
		if !dnsLetters.spells(label) || label[0] == '-' || label[len(label)-1] == '-' {
			return false
		}
	}
	return true
}

// isHost accepts a name, "*.suffix" and "*".
func isHost(s string) bool { return s == "*" || isDNSName(strings.TrimPrefix(s, "*.")) }

func isNumber(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

// isPort accepts a port's name or its number.
func isPort(s string) bool {
	if isNumber(s) {
		_, err := strconv.ParseUint(s, 10, 16)
		return err == nil && s[0] != '0'
	}
	return isDNSName(s)
}
