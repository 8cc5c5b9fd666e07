package readers

import (
	"regexp"
	"strings"
	"testing"
)

func TestWithin(t *testing.T) {
	for _, c := range []struct {
		field, outer string
		want         bool
	}{
		{"spec.http", "spec.http", true},
		{"spec.http[1].route", "spec.http", true},
		{"spec.http[1].route", "spec.http[1]", true},
		{"spec.http[10]", "spec.http[1]", false},
		{"spec.mirrors", "spec.mirror", false},
		{"spec", "spec.http", false},
		{"spec.http[1]", "spec.http[", true},
		{"spec.http", "spec.http[", false},
	} {
		if got := Within(c.field, c.outer); got != c.want {
			t.Errorf("Within(%q, %q) = %v", c.field, c.outer, got)
		}
	}
}

func TestACollectorNamesTheRuleAndDropsRepeats(t *testing.T) {
	c := Collector{RuleField: regexp.MustCompile(`^spec\.rules\[\d+\]`)}
	long := "spec.rules[1]." + strings.Repeat("a", 1000)
	c.Fail("A", long, "cause", "fix")
	c.Fail("A", long, "cause", "fix")
	c.Warn("B", "spec.hosts", "cause", "fix")
	if len(c.List) != 2 || c.List[0].Rule != "spec.rules[1]" || c.List[1].Rule != "" {
		t.Fatalf("got %#v", c.List)
	}
	if !c.Failed(long) {
		t.Error("the error in a long field was not found")
	}
	if c.Failed("spec", "spec.rules[") || len(c.List.At("spec", "spec.rules[")) != 1 {
		t.Error("outside the rules there should be one warning")
	}
}
