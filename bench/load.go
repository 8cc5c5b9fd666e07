package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// loadOptions shape a stream of requests at a fixed rate, which does not slow down when answers do.
type loadOptions struct {
	URL, Host string
	Rate      int
	// Header tells which revision answered, by its hash or its version.
	Header string
	// Server and Rollout say where to learn the split that is asked for.
	Server, Rollout, TokenFile, CAFile string
}

func loadCommand() *cobra.Command {
	var o loadOptions
	var duration time.Duration
	var out string
	cmd := &cobra.Command{
		Use:   "load URL",
		Short: "Send GET requests at a fixed rate to a gateway of your own, while you run a rollout",
		Example: `  bench load http://127.0.0.1:10000/ --host shop.example.com --duration 10m \
    --server http://127.0.0.1:18080 --rollout shop/cart --header x-revision`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			o.URL = args[0]
			if o.Rate <= 0 || duration <= 0 {
				return errors.New("--rate and --duration must be above 0")
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), duration)
			defer cancel()
			r := new(report)
			if err := errors.Join(o.run(ctx, r), r.write(os.Stdout, out)); err != nil {
				return err
			}
			if slices.ContainsFunc(r.Targets, func(t target) bool { return !t.Met }) {
				os.Exit(1)
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Host, "host", "", "the Host header, if not that of the URL")
	flags.IntVar(&o.Rate, "rate", 200, "requests a second")
	flags.DurationVar(&duration, "duration", time.Minute, "how long to go on; Ctrl-C ends it sooner")
	flags.StringVar(&o.Server, "server", "", "the `URL` of the admin API, to compare the split with the one asked for")
	flags.StringVar(&o.Rollout, "rollout", "", "the Rollout behind the URL, as `NAMESPACE/NAME`")
	flags.StringVar(&o.Header, "header", "",
		"the response header that holds the hash or version that answered; see the setting revisionHeader")
	flags.StringVar(&o.TokenFile, "token-file", "", "the admin API's token")
	flags.StringVar(&o.CAFile, "tls-ca", "", "the CA of the admin API's certificate")
	flags.StringVar(&out, "out", "", "a `folder` for the results as JSON")
	cmd.MarkFlagsRequiredTogether("server", "rollout", "header")
	return cmd
}

const splitPoll = 100 * time.Millisecond

// phase is a stretch of time in which one split was asked for, and every proxy had it.
type phase struct {
	from, to time.Time
	split    string
	state    traffic.State
	// answers counts by the header's value.
	answers map[string]int
}

// answer is a request that succeeded: when it was sent, and the header that names who answered.
type answer struct {
	sent time.Time
	by   string
}

// connect returns a client of the admin API, once it has answered for the Rollout.
func (o loadOptions) connect(ctx context.Context) (*admin.Client, error) {
	token, tokenErr := admin.LoadToken(o.TokenFile)
	client, clientErr := admin.NewClient([]string{o.Server}, token, o.CAFile)
	if err := errors.Join(tokenErr, clientErr); err != nil {
		return nil, err
	}
	_, err := o.ask(ctx, client)
	return client, err
}

func (o loadOptions) run(ctx context.Context, r *report) error {
	phases := make(chan []*phase, 1)
	if o.Server == "" {
		phases <- nil
	} else {
		client, err := o.connect(ctx)
		if err != nil {
			return err
		}
		go func() { phases <- o.follow(ctx, client) }()
	}

	target := vegeta.Target{Method: http.MethodGet, URL: o.URL, Header: http.Header{}}
	if o.Host != "" {
		target.Header.Set("Host", o.Host)
	}
	if _, err := target.Request(); err != nil {
		return err
	}
	attacker := vegeta.NewAttacker(vegeta.MaxBody(0), vegeta.Redirects(vegeta.NoFollow), vegeta.Proxy(nil))
	defer context.AfterFunc(ctx, func() { attacker.Stop() })()
	var answers []answer
	var metrics vegeta.Metrics
	rate := vegeta.Rate{Freq: o.Rate, Per: time.Second}
	for result := range attacker.Attack(vegeta.NewStaticTargeter(target), rate, 0, "") {
		metrics.Add(result)
		if result.Error == "" {
			answers = append(answers, answer{result.Timestamp, result.Headers.Get(o.Header)})
		}
	}
	metrics.Close()
	failed := float64(int(metrics.Requests) - len(answers))
	r.record("load", size{}, o.URL,
		figure{"requests", float64(metrics.Requests), ""},
		figure{"a second", metrics.Rate, ""},
		figure{"failed", failed, ""},
		millis("median", metrics.Latencies.P50),
		millis("p99", metrics.Latencies.P99),
		millis("slowest", metrics.Latencies.Max))
	r.Errors = metrics.Errors[:min(len(metrics.Errors), 10)]
	r.atMost("requests that failed", failed, 0, "")
	r.recordSplits(<-phases, answers)
	return nil
}

// recordSplits compares the answers in each phase with the split that was asked for.
func (r *report) recordSplits(phases []*phase, answers []answer) {
	worst := math.Inf(-1)
	for _, p := range phases {
		for _, a := range answers {
			if a.sent.After(p.from) && a.sent.Before(p.to) {
				p.answers[a.by]++
			}
		}
		worst = max(worst, p.compare(r))
	}
	if worst >= 0 {
		r.atMost("the split's distance from the one asked for", worst, 5, "standard deviations")
	}
}

func (o loadOptions) ask(ctx context.Context, client *admin.Client) (admin.Rollout, error) {
	replies := admin.Gather[admin.Report](ctx, client, "/v1/rollouts/"+o.Rollout, nil)
	var errs []error
	for _, reply := range replies {
		if len(reply.Value.Rollouts) > 0 {
			return reply.Value.Rollouts[0], nil
		}
		errs = append(errs, reply.Err)
	}
	unknown := fmt.Errorf("%s tells nothing of Rollout %s", o.Server, o.Rollout)
	return admin.Rollout{}, errors.Join(unknown, errors.Join(errs...))
}

// follow polls the Rollout. A request that is sent between two phases counts in neither.
func (o loadOptions) follow(ctx context.Context, client *admin.Client) (phases []*phase) {
	var current *phase
	for tick := time.Tick(splitPoll); ctx.Err() == nil; <-tick {
		asked := time.Now()
		r, err := o.ask(ctx, client)
		switch split := fmt.Sprint(r.Asked); {
		case err != nil || len(r.Behind) > 0:
			current = nil
		case current != nil && current.split == split:
			// A request may take a while to reach the proxy, so the last interval is left out.
			current.to = asked.Add(-splitPoll)
		default:
			current = &phase{from: time.Now(), split: split, state: r.State, answers: map[string]int{}}
			phases = append(phases, current)
		}
	}
	return phases
}

// compare records each revision's share, and returns the largest distance from the one asked for.
func (p *phase) compare(r *report) float64 {
	var requests, weights float64
	for _, n := range p.answers {
		requests += float64(n)
	}
	for _, share := range p.state.Asked {
		weights += float64(share.Weight)
	}
	worst := math.Inf(-1)
	for _, share := range p.state.Asked {
		i := slices.IndexFunc(p.state.Revisions, func(r traffic.Revision) bool { return r.Group == share.Group })
		if i < 0 || requests == 0 {
			continue
		}
		revision := p.state.Revisions[i]
		want := float64(share.Weight) / weights
		got := float64(p.answers[revision.Hash])
		if revision.Version != "" && revision.Version != revision.Hash {
			got += float64(p.answers[revision.Version])
		}
		// At 100% the standard deviation is 0. Taking it as 0.1 makes one stray request count as ten.
		worst = max(worst, math.Abs(got-requests*want)/max(math.Sqrt(requests*want*(1-want)), 0.1))
		r.record("split", size{}, strings.TrimSpace(cmp.Or(revision.Version, revision.Hash)+" "+string(share.Role)),
			figure{"asked", 100 * want, "%"}, figure{"measured", 100 * got / requests, "%"}, figure{"requests", requests, ""})
	}
	return worst
}
