// Package valid tests strings against what Kubernetes and Envoy accept: names, ports, header text and regexes.
// An Is function only answers. A Check function returns an error that is worded for the user.
package valid

import (
	"regexp"
	"strconv"
	"strings"
)

// MaxName is the longest name that Kubernetes gives an object.
const MaxName = 253

// alphabet is a set of bytes. It tests a long name many times faster than a regexp does.
type alphabet [256]bool

func newAlphabet(letters string) *alphabet {
	var a alphabet
	for i := range len(letters) {
		a[letters[i]] = true
	}
	return &a
}

// spells reports whether a word is not empty, and has only bytes of the alphabet.
func (a *alphabet) spells(word string) bool {
	for i := range len(word) {
		if !a[word[i]] {
			return false
		}
	}
	return word != ""
}

var dnsLetters = newAlphabet("abcdefghijklmnopqrstuvwxyz0123456789-")

// IsDNSName accepts what Kubernetes calls a DNS-1123 subdomain. It is faster than apimachinery's
// test, which matters as it runs for every host of every route.
func IsDNSName(s string) bool {
	if len(s) > MaxName {
		return false
	}
	for label := range strings.SplitSeq(s, ".") {
		if !dnsLetters.spells(label) || label[0] == '-' || label[len(label)-1] == '-' {
			return false
		}
	}
	return true
}

var labelValue = regexp.MustCompile(`^[-.0-9A-Za-z_]{1,253}$`)

// IsLabelValue accepts the characters of a label's value, up to the length of a name.
func IsLabelValue(s string) bool { return labelValue.MatchString(s) }

// IsNumber accepts one or more digits.
func IsNumber(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

// IsPort accepts a port's name or its number.
func IsPort(s string) bool {
	if IsNumber(s) {
		_, err := strconv.ParseUint(s, 10, 16)
		return err == nil && s[0] != '0'
	}
	return IsDNSName(s)
}
