package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// report is the outcome of a run.
type report struct {
	Machine string   `json:"machine,omitempty"`
	Options *options `json:"options,omitempty"`
	Rows    []row    `json:"rows"`
	Targets []target `json:"targets"`
	// Errors are the first few kinds of failed request.
	Errors []string `json:"errors,omitempty"`
}

// row holds what one case measured of one subject. Rows of a case have the same figures.
type row struct {
	Case    string   `json:"case"`
	Size    size     `json:"size,omitzero"`
	Subject string   `json:"subject"`
	Figures []figure `json:"figures"`
}

type figure struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	Unit  string  `json:"unit,omitempty"`
}

func millis(name string, d time.Duration) figure { return figure{name, d.Seconds() * 1000, "ms"} }

func (f figure) String() string { return f.Name + " " + f.amount() }

// amount has three significant digits, or more for a large number.
func (f figure) amount() string {
	if f.Value >= 100 || f.Value == math.Trunc(f.Value) {
		return strings.TrimSpace(fmt.Sprintf("%.0f %s", f.Value, f.Unit))
	}
	return strings.TrimSpace(strconv.FormatFloat(f.Value, 'g', 3, 64) + " " + f.Unit)
}

type target struct {
	figure
	Bound string `json:"bound"`
	Met   bool   `json:"met"`
}

func (r *report) record(name string, s size, subject string, figures ...figure) {
	r.Rows = append(r.Rows, row{name, s, subject, figures})
}

func (r *report) atMost(name string, value, limit float64, unit string) {
	bound := "at most " + figure{"", limit, unit}.amount()
	r.Targets = append(r.Targets, target{figure{name, value, unit}, bound, value <= limit})
}

func (r *report) atLeast(name string, value, limit float64, unit string) {
	bound := "at least " + figure{"", limit, unit}.amount()
	r.Targets = append(r.Targets, target{figure{name, value, unit}, bound, value >= limit})
}

type samples []time.Duration

// quantile is by nearest rank, so with under 100 samples p99 is the slowest.
func (s samples) quantile(q float64) time.Duration {
	return slices.Sorted(slices.Values(s))[int(math.Ceil(q*float64(len(s))))-1]
}

// over is the ratio of the medians.
func (s samples) over(other samples) float64 {
	return float64(s.quantile(0.5)) / float64(other.quantile(0.5))
}

// pairedOver is the median of the ratios within each round, which a drift in the machine's speed leaves alone.
func (s samples) pairedOver(other samples) float64 {
	var ratios []float64
	for i := range s {
		ratios = append(ratios, float64(s[i])/float64(other[i]))
	}
	slices.Sort(ratios)
	return ratios[len(ratios)/2]
}

// pairedLess is the median of the differences within each round.
func (s samples) pairedLess(other samples) time.Duration {
	var differences samples
	for i := range s {
		differences = append(differences, s[i]-other[i])
	}
	return differences.quantile(0.5)
}

func (s samples) figures() []figure {
	return []figure{millis("median", s.quantile(0.5)), millis("p99", s.quantile(0.99)), {"samples", float64(len(s)), ""}}
}

// write prints a table for each case, and one of the targets. If there is a folder, it saves the JSON
// and the chart there.
func (r *report) write(w io.Writer, folder string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, r.Machine)
	var cases []string
	for _, first := range r.Rows {
		if slices.Contains(cases, first.Case) {
			continue
		}
		cases = append(cases, first.Case)
		fmt.Fprintf(table, "\n%s\t", strings.ToUpper(first.Case))
		for _, f := range first.Figures {
			fmt.Fprint(table, "\t", f.Name)
		}
		for _, row := range r.Rows {
			if row.Case == first.Case {
				fmt.Fprintf(table, "\n%v\t%s", row.Size, strings.Trim(strconv.Quote(row.Subject), `"`))
				for _, f := range row.Figures {
					fmt.Fprint(table, "\t", f.amount())
				}
			}
		}
		fmt.Fprintln(table)
	}
	fmt.Fprint(table, "\nTARGET\t\tmeasured\tbound\n")
	for _, t := range r.Targets {
		verdict := "MISSED"
		if t.Met {
			verdict = "met"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", verdict, t.Name, t.amount(), t.Bound)
	}
	for _, text := range r.Errors {
		fmt.Fprintf(table, "failure: %q\n", text)
	}
	if err := table.Flush(); err != nil || folder == "" {
		return err
	}

	data, err := json.MarshalIndent(r, "", "  ")
	if err == nil {
		err = os.MkdirAll(folder, 0o755)
	}
	if err == nil {
		err = os.WriteFile(filepath.Join(folder, "results.json"), append(data, '\n'), 0o644)
	}
	if err != nil {
		return err
	}
	return r.chart(filepath.Join(folder, "step.svg"))
}
