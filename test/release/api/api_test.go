// Package api uses every name that the first release exports, as a program outside the module could.
// A change that stops it compiling would break such a program, so undo the change: never edit these files.
//
// Each type has a function that is compiled and never run. Its composite literal shows that the fields
// have not moved into an embedded struct. An interface is converted both ways, so it can neither lose
// a method nor gain one.
package api

import (
	"reflect"
	"testing"
)

// Only an untyped constant can be assigned to one of these.
type (
	untypedInt    int
	untypedString string
)

// exactly takes a pointer, as a value would also pass with a type that is merely assignable.
func exactly[T any](p *T) T { return *p }

func signature[F any](f F) F { return f }

func isComparable[T comparable]() {}

// same compares the types too.
func same[Got, Want comparable](t *testing.T, got Got, want Want) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the constant is %T(%#v), but was released as %T(%#v)", got, got, want, want)
	}
}
