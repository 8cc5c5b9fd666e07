package main

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// style is an ANSI graphic rendition.
type style string

const (
	unstyled style = ""
	bold     style = "1"
	red      style = "31"
	green    style = "32"
	yellow   style = "33"
)

// harmless escapes the characters with which a user's text could steer a terminal.
func harmless(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// statusPrinter writes the text output of every command that reports.
type statusPrinter struct {
	out    io.Writer
	colour bool
}

// printerTo uses colour if out is a terminal.
func printerTo(out io.Writer) statusPrinter { return newPrinter(out, isTerminal(out)) }

func newPrinter(out io.Writer, terminal bool) statusPrinter {
	return statusPrinter{out: out, colour: terminal && os.Getenv("NO_COLOR") == ""}
}

// isTerminal reports whether out understands ANSI escapes.
func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// line is the only method that writes, so that all text goes through harmless.
func (p statusPrinter) line(s style, format string, args ...any) {
	text := harmless(fmt.Sprintf(format, args...))
	if p.colour && s != unstyled {
		text = "\x1b[" + string(s) + "m" + text + "\x1b[0m"
	}
	fmt.Fprintln(p.out, text)
}

// row is an indented line with a label.
func (p statusPrinter) row(s style, label, format string, args ...any) {
	p.line(s, "  %-8s %s", label, fmt.Sprintf(format, args...))
}

func problemStyle(p input.Problem) style {
	if report.IsError(p) {
		return red
	}
	return yellow
}

// reportProblems prints Problems beside a command's result, and fails if one is an error.
func reportProblems(cmd *cobra.Command, problems []input.Problem) error {
	for _, p := range problems {
		printerTo(cmd.ErrOrStderr()).line(problemStyle(p), "%s", p)
	}
	return problemsExit(problems)
}

// problemsExit is errProblems if one of the Problems is an error.
func problemsExit(problems []input.Problem) error {
	if report.HasError(problems) {
		return errProblems
	}
	return nil
}

func (p statusPrinter) hosts(served []traffic.Placement) {
	for _, at := range served {
		p.row(unstyled, "Hosts", "%s on gateway %s", hostsText(at.Hosts), at.Gateway)
	}
}

// hostsText keeps to a line or two. The JSON has them all.
func hostsText(hosts []string) string {
	const most = 8
	if len(hosts) <= most {
		return strings.Join(hosts, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(hosts[:most], ", "), len(hosts)-most)
}

// managedRouteText describes a header or mirror route. canary is what to call the revision that it sends to,
// and ifNoPod is added while that has no pod.
func managedRouteText(route traffic.ManagedRoute, canary, ifNoPod string) string {
	var matches []string
	for _, match := range route.Matches {
		matches = append(matches, match.Describe())
	}
	action := "to " + canary
	if route.Kind == traffic.MirrorRoute {
		action = fmt.Sprintf("%g%% copied to %s", route.Percent, canary)
	}
	if !route.Live {
		action += ", " + ifNoPod
	}
	return fmt.Sprintf("%s: %s: %s", route.Name, strings.Join(matches, " or "), action)
}

func totalWeight(split []traffic.Share) float64 {
	var total float64
	for _, share := range split {
		total += float64(share.Weight)
	}
	return total
}

// counted gives "1 error" or "2 errors".
func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
