package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// This belongs with test/release, but --help does not tell a flag's type.
func TestReleasedCommandsAndFlags(t *testing.T) {
	golden, err := os.ReadFile("../../test/release/testdata/golden/flags.txt")
	if err != nil {
		t.Fatal(err)
	}
	root := rootCommand()
	root.InitDefaultCompletionCmd()
	for line := range strings.Lines(string(golden)) {
		released := strings.TrimSpace(line)
		if released == "" || strings.HasPrefix(released, "#") {
			continue
		}
		if today := describeReleased(root, released); today != released {
			t.Errorf("released: %s\ntoday:    %s", released, today)
		}
	}
}

// describeReleased writes the command or flag that a line of the golden names, in the same form.
func describeReleased(root *cobra.Command, line string) string {
	path, rest, isFlag := strings.Cut(line, " --")
	cmd, left, err := root.Find(strings.Fields(path))
	if err != nil || len(left) > 0 {
		return "no such command"
	}
	if !isFlag {
		return path
	}
	name, _, _ := strings.Cut(rest, " ")
	flag := cmd.Flag(name)
	if flag == nil {
		return "no such flag"
	}
	// A flag may gain a shorthand.
	shorthand := ""
	if flag.Shorthand != "" && strings.HasPrefix(rest, name+" -") {
		shorthand = " -" + flag.Shorthand
	}
	return fmt.Sprintf("%s --%s%s %s %q", path, name, shorthand, flag.Value.Type(), flag.DefValue)
}
