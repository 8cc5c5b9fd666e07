package event

import (
	"strings"
	"testing"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

func TestNamesAreValidAndDependOnTheContentAlone(t *testing.T) {
	w := Warning{
		Rollout: input.ID{Namespace: "web", Name: strings.Repeat("a-", 126) + "a"},
		UID:     "u1",
		Reason:  "StepHeld",
		Message: "why",
	}
	name := w.event().Name
	if faults := validation.IsDNS1123Subdomain(name); faults != nil || name != w.event().Name {
		t.Errorf("%s: %v", name, faults)
	}
	for _, other := range []Warning{{w.Rollout, "u2", w.Reason, w.Message}, {w.Rollout, w.UID, "Other", w.Message}, {w.Rollout, w.UID, w.Reason, "other"}} {
		if other.event().Name == name {
			t.Errorf("%+v has the same name", other)
		}
	}
}

func TestMessagesAreOneShortLine(t *testing.T) {
	got := oneLine("a\x1b[2J\n" + strings.Repeat("é", 2000))
	if len(got) > maxMessage || !utf8.ValidString(got) || !strings.HasPrefix(got, "a [2J é") {
		t.Errorf("%d bytes: %q", len(got), got)
	}
}
