// Command bench measures the real serve binary on a real API server, beside a floor and a baseline.
// docs/performance.md gives the method.
//
// The harness (cases.go, envoy.go, soak.go) writes objects (world.go) and times servers (rig.go).
// The cases with route objects (routed.go lists them) have a file each, as do the guard's
// (broken.go, guardcost.go, flood.go).
// Copies of this program play the simulated proxies (fleet.go, proxy.go, flooder.go), the floor and the baseline.
package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

type size struct {
	Rollouts int `json:"rollouts"`
	Proxies  int `json:"proxies"`
}

func (s size) String() string {
	if s == (size{}) {
		return ""
	}
	return fmt.Sprintf("%dx%d", s.Rollouts, s.Proxies)
}

func parseSize(text string) (s size, err error) {
	_, err = fmt.Sscanf(text, "%dx%d", &s.Rollouts, &s.Proxies)
	if err != nil || s.String() != text || min(s.Rollouts, s.Proxies) < 1 {
		return s, fmt.Errorf("%q is not a size: write ROLLOUTSxPROXIES, as in 1000x100", text)
	}
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil && uint64(s.Proxies)+100 > files.Max {
		return s, fmt.Errorf("%v needs an open file for each proxy, and the limit is %d: "+
			"raise it with ulimit -n, or choose other sizes", s, files.Max)
	}
	return s, nil
}

var (
	usualCases = slices.Concat([]string{
		"start", "step", "reconnect", "growth", "bytes", "storm", "stalled", "envoy", "rollout", "status", "reports",
		"flood", "guard", "broken",
	}, routedCases)
	allCases = slices.Concat(usualCases, []string{"pods", "soak"})
)

type options struct {
	Cases       []string      `json:"cases"`
	Sizes       []size        `json:"sizes"`
	Size        size          `json:"size"`
	Hosts       []int         `json:"hosts"`
	Routed      []int         `json:"routed"`
	Hostile     int           `json:"hostile"`
	Protocol    string        `json:"protocol"`
	LoadReports bool          `json:"loadReports"`
	Duration    time.Duration `json:"duration"`
	Samples     int           `json:"samples"`
	Soak        time.Duration `json:"soak"`
	Pods        int           `json:"pods"`
	Rate        int           `json:"rate"`

	RequestParts bool `json:"requestParts"`
}

func (o *options) runs(name string) bool { return slices.Contains(o.Cases, name) }

func (o *options) complete(sizes []string, single string) (err error) {
	for _, text := range sizes {
		s, sizeErr := parseSize(text)
		o.Sizes = append(o.Sizes, s)
		err = errors.Join(err, sizeErr)
	}
	var sizeErr error
	o.Size, sizeErr = parseSize(single)
	for _, name := range o.Cases {
		if !slices.Contains(allCases, name) {
			return fmt.Errorf("there is no case %q: choose from %s", name, strings.Join(allCases, ", "))
		}
	}
	switch {
	case o.Protocol != "delta" && o.Protocol != "sotw":
		return errors.New("--protocol is delta or sotw")
	case len(o.Hosts) == 0 ||
		min(slices.Min(o.Hosts), o.Pods, o.Rate, o.Hostile, o.Samples) < 1 ||
		min(o.Duration, o.Soak) <= 0:
		return errors.New("--hosts, --pods, --rate, --hostile, --samples, --duration and --soak must be above 0")
	case len(o.Routed) != 2 || o.Routed[0] < fewestRouted || o.Routed[1] <= o.Routed[0]:
		return fmt.Errorf("--routed takes two rising numbers, from %d up", fewestRouted)
	case o.runs("growth") && slices.Min(o.Hosts) == slices.Max(o.Hosts):
		return errors.New("the growth case needs two different numbers in --hosts")
	}
	return errors.Join(err, sizeErr)
}

// bench is one run.
type bench struct {
	options
	*report
	t       lab.T
	cluster *lab.Cluster
	worlds  map[string]*world
	began   time.Time
	routed  routedState
}

func run(t lab.T, o options) *report {
	load, _ := os.ReadFile("/proc/loadavg")
	machine := fmt.Sprintf("%d cores, %s/%s, load average %.4s at the start, %s xDS",
		runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, load, o.Protocol)
	b := &bench{
		options: o,
		report:  &report{Machine: machine, Options: &o},
		t:       t,
		worlds:  map[string]*world{},
		began:   time.Now(),
	}
	b.progress("starting the API server")
	lab.Binary(t) // It may have to be built, which is no part of a cold start.
	b.cluster = lab.StartCluster(t, lab.ClusterOptions{Bare: true})
	if b.runs("start") || b.runs("step") || b.runs("reconnect") {
		b.atEachSize()
	}
	cases := map[string]func(){
		"growth": b.growthCase, "bytes": b.bytesCase, "storm": b.stormCase, "stalled": b.stalledCase,
		"envoy": b.envoyCase, "rollout": b.rolloutCase, "pods": b.podsCase, "soak": b.soakCase,
		"status": b.statusCase, "reports": b.reportsCase,
		"flood": b.floodCase, "guard": b.guardCase, "broken": b.brokenCase,
	}
	maps.Copy(cases, b.routedCaseFuncs())
	for _, name := range allCases {
		if do := cases[name]; do != nil && b.runs(name) {
			do()
		}
	}
	b.progress("done")
	return b.report
}

func (b *bench) progress(format string, args ...any) {
	b.t.Logf("[%4.0fs] %s", time.Since(b.began).Seconds(), fmt.Sprintf(format, args...))
}

// world returns the namespace of so many Rollouts for a purpose, and writes it on first use.
// With no routings, each Rollout has a host of its own.
func (b *bench) world(purpose string, rollouts int, routings ...routing) *world {
	if len(routings) == 0 {
		routings = []routing{ownHost}
	}
	namespace := fmt.Sprint(purpose, "-", rollouts)
	if b.worlds[namespace] == nil {
		if rollouts > 1 {
			b.progress("writing %d Rollouts", rollouts)
		}
		b.worlds[namespace] = newWorld(b.t, b.cluster, namespace, rollouts, routings)
		settle(b.cluster.APIServer)
	}
	return b.worlds[namespace]
}

func rootCommand() *cobra.Command {
	var o options
	var sizes []string
	var single, out string
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure rollout-xds against its targets",
		Example: `  make bench
  make bench ARGS='--cases step --sizes 1000x100 --protocol sotw --duration 30s'
  make bench ARGS='--cases soak --size 100x20'`,
		Args: cobra.NoArgs, SilenceUsage: true, CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE: func(*cobra.Command, []string) error {
			if err := o.complete(sizes, single); err != nil {
				return err
			}
			lab.Main(func(t lab.T) {
				check(t, run(t, o).write(os.Stdout, out))
				t.Logf("\nThe results are in %s.", out)
			})
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&o.Cases, "cases", usualCases, "which to run; there are also pods and soak")
	flags.StringSliceVar(&sizes, "sizes", []string{"10x10", "1000x100", "100x1000", "1000x1000", "10x10000"},
		"ROLLOUTSxPROXIES for start, step and reconnect")
	flags.StringVar(&single, "size", "1000x100", "ROLLOUTSxPROXIES for the other cases")
	flags.IntSliceVar(&o.Hosts, "hosts", []int{10, 1000, 5000},
		"the numbers of Rollouts for envoy; growth takes the least and the most")
	flags.IntSliceVar(&o.Routed, "routed", []int{500, 5000},
		"the two numbers of Rollouts for edits, noise, abort and first; hostile and shapes take the lesser")
	flags.IntVar(&o.Hostile, "hostile", 100,
		"the size of the hostile objects, in `percent`; under 100, none is tried at ten times its size")
	flags.StringVar(&o.Protocol, "protocol", "delta", "delta or sotw")
	flags.BoolVar(&o.LoadReports, "load-reports", false,
		"have serve's simulated proxies send load reports too, as they always do in the soak")
	flags.DurationVar(&o.Duration, "duration", 5*time.Second,
		"how long each comparison takes samples, if that gives more than --samples")
	flags.IntVar(&o.Samples, "samples", 30, "the fewest samples that a comparison takes")
	flags.DurationVar(&o.Soak, "soak", 30*time.Minute, "how long the soak runs")
	flags.IntVar(&o.Pods, "pods", 20_000, "the number of full-size pods in the pods case")
	flags.IntVar(&o.Rate, "rate", 1000,
		"requests a second in the rollout and guard cases, and in each sample of the request case")
	flags.BoolVar(&o.RequestParts, "request-parts", false,
		"in the request case, also run our config without each of its parts")
	flags.StringVar(&out, "out", "bench/out", "the `folder` for results.json and step.svg")
	cmd.AddCommand(loadCommand())
	return cmd
}

func main() {
	playRole()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := rootCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		os.Exit(2)
	}
}
