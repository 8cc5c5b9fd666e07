package lab

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/admin"
)

// DefaultGateway is the gateway of a Rollout that names none, and MeshGateway is that of [Lab.Mesh].
const (
	DefaultGateway = "default"
	MeshGateway    = "mesh"
)

// Gateways gives each name an address to listen on.
func Gateways(t T, names ...string) map[string]string {
	t.Helper()
	ip := IP(t)
	gateways := map[string]string{}
	for i, name := range names {
		gateways[name] = fmt.Sprint(ip, ":", 21000+i)
	}
	return gateways
}

// ServeOptions shape one "rollout-xds serve".
type ServeOptions struct {
	Name string
	// Binary defaults to [Binary].
	Binary string
	// Args must name the source: --files or --kubeconfig.
	Args []string
	Env  []string
	// IP is where it listens, by default a new one.
	IP string
	// Gateways are the built-in ones, by default only [DefaultGateway].
	Gateways map[string]string
	// NoWait returns before the replica is ready.
	NoWait bool
}

// Replica is a running "rollout-xds serve".
type Replica struct {
	*Process
	// XDS is host:port, and URL is that of the admin API.
	XDS, URL string
	// Gateways holds the address at which this replica tells each gateway's proxies to listen.
	Gateways map[string]string
	// ToAPI carries its calls to the API server, and FromPlugin the plugin's calls to it. They need [Options.Links].
	ToAPI, FromPlugin *Relay
}

// PluginURL is the plugin's --server for this replica.
func (r *Replica) PluginURL() string {
	if r.FromPlugin != nil {
		return "http://" + r.FromPlugin.Addr
	}
	return r.URL
}

// saysUnready is false for a replica that is dead or frozen.
func (r *Replica) saysUnready() bool {
	client := http.Client{Transport: direct.Transport, Timeout: time.Second}
	resp, err := client.Get(r.URL + "/readyz")
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode != http.StatusOK
}

// AdminPort is the port of each replica's admin API.
const AdminPort = "28080"

// Serve starts a replica.
func Serve(t T, o ServeOptions) *Replica {
	t.Helper()
	ip := cmp.Or(o.IP, IP(t))
	r := &Replica{XDS: ip + ":28000", URL: "http://" + ip + ":" + AdminPort, Gateways: o.Gateways}
	if r.Gateways == nil {
		r.Gateways = Gateways(t, DefaultGateway)
	}
	c := Command{
		Name: cmp.Or(o.Name, "serve"), Path: cmp.Or(o.Binary, Binary(t)), Env: o.Env,
		Args: []string{"serve", "--xds-address", r.XDS, "--admin-address", ip + ":" + AdminPort},
	}
	for _, name := range slices.Sorted(maps.Keys(r.Gateways)) {
		c.Args = append(c.Args, "--gateway", name+"="+r.Gateways[name])
	}
	c.Args = append(c.Args, o.Args...)
	if !o.NoWait {
		c.Ready = Answers(r.URL + "/readyz")
	}
	r.Process = StartProcess(t, c)
	return r
}

// Get returns the body of a path of the admin API.
func (r *Replica) Get(t T, path string) string {
	t.Helper()
	body, err := Fetch(r.URL + path)
	must(t, err)
	return body
}

// JSON decodes the body of a path of the admin API.
func (r *Replica) JSON(t T, path string, into any) {
	t.Helper()
	must(t, json.Unmarshal([]byte(r.Get(t, path)), into))
}

// AwaitStatus waits until "rollout-xds status" prints all the texts, and returns its output.
// The rollout is NAMESPACE/NAME, or empty for all.
func (r *Replica) AwaitStatus(t T, rollout string, texts ...string) (out string) {
	t.Helper()
	Await(t, "the status", func() error {
		result := Run(t, Binary(t), append([]string{"status", "--server", r.URL}, strings.Fields(rollout)...)...)
		out = result.Stdout + result.Stderr
		return contains(out, texts...)
	})
	return out
}

// AwaitServed waits as the plugin does: until the replica has seen that resourceVersion of the Rollout
// (NAMESPACE/NAME), its split is in effect, and each of its proxies has acknowledged the result.
func (r *Replica) AwaitServed(t T, rollout, resourceVersion string) {
	t.Helper()
	Await(t, r.Name+" and its proxies to have "+rollout, func() error {
		body, err := Fetch(r.URL + "/v1/rollouts/" + rollout + "/wait?timeout=5s&resourceVersion=" + resourceVersion)
		if err != nil {
			return err
		}
		var answer admin.Answer
		if err := json.Unmarshal([]byte(body), &answer); err != nil {
			return err
		}
		splitAsAsked := answer.Rollout != nil && slices.Equal(answer.Rollout.Split, answer.Rollout.Asked)
		if !splitAsAsked || len(admin.Behind(answer.Proxies)) > 0 {
			return errors.New(body)
		}
		return nil
	})
}

// ConnectedProxies returns the node ids of the proxies that have a stream to this replica.
// It needs a lab without [Options.Peers].
func (r *Replica) ConnectedProxies(t T) (ids []string) {
	t.Helper()
	var report struct {
		Proxies []struct {
			ID        string
			Connected bool
		}
	}
	r.JSON(t, "/v1/proxies", &report)
	for _, p := range report.Proxies {
		if p.Connected {
			ids = append(ids, p.ID)
		}
	}
	return ids
}

// dump logs a path of the admin API, to explain a failure.
func (r *Replica) dump(t T, path string) {
	body, err := Fetch(r.URL + path)
	if err != nil {
		body = err.Error()
	}
	t.Logf("%s %s: %.6000s", r.Name, path, strings.Join(strings.Fields(body), " "))
}

// EnvoyOptions shape one Envoy.
type EnvoyOptions struct {
	// ID is the node id, by default one of its own. Gateway defaults to [DefaultGateway].
	ID, Gateway string
	// SotW chooses state-of-the-world ADS over delta.
	SotW bool
	// Relay, if set, is dialled instead of the replica.
	Relay *Relay
	// Binary writes the bootstrap and drains the Envoy. It defaults to [Binary].
	Binary string
	// Tool is the program, by default "envoy". "envoy-oldest" is the oldest that is supported.
	Tool string
	// BootstrapArgs are further flags of "rollout-xds bootstrap", and Args of Envoy.
	BootstrapArgs, Args []string
	// NoWait returns before Envoy has its configuration.
	NoWait bool
}

// Envoy is a running proxy.
type Envoy struct {
	*Process
	ID string
	// Addr is where it takes requests, if its gateway is built in. Envoys that were given the same
	// address share it, and the kernel spreads connections over them.
	Addr string
	// AdminURL is that of Envoy's own admin interface.
	AdminURL string
	Relay    *Relay

	options EnvoyOptions
}

// StartEnvoy starts an Envoy from the output of "rollout-xds bootstrap".
func (r *Replica) StartEnvoy(t T, o EnvoyOptions) *Envoy {
	t.Helper()
	ip := IP(t)
	gateway := cmp.Or(o.Gateway, DefaultGateway)
	server := r.XDS
	e := &Envoy{
		ID:       cmp.Or(o.ID, "envoy-"+ip),
		Addr:     r.Gateways[gateway],
		AdminURL: "http://" + ip + ":29901",
		Relay:    o.Relay,
	}
	o.Binary = cmp.Or(o.Binary, Binary(t))
	e.options = o
	if o.Relay != nil {
		server = o.Relay.Addr
	}
	args := []string{
		"bootstrap", "--xds-address", server, "--gateway", gateway, "--id", e.ID,
		"--envoy-admin-address", ip + ":29901",
	}
	if o.SotW {
		args = append(args, "--sotw")
	}
	config := WriteFile(t, TempDir(t), "bootstrap.yaml", Output(t, o.Binary, append(args, o.BootstrapArgs...)...))
	args = append([]string{"-c", config, "--disable-hot-restart"}, o.Args...)
	defaults := map[string]string{"--concurrency": "1", "--log-level": "warn", "--file-flush-interval-msec": "100"}
	for flag, value := range defaults {
		if !slices.Contains(args, flag) {
			args = append(args, flag, value)
		}
	}
	e.Process = StartProcess(t, Command{Name: e.ID, Path: Tool(t, cmp.Or(o.Tool, "envoy")), Args: args})
	if !o.NoWait {
		e.AwaitReady()
	}
	return e
}

// AwaitReady waits until Envoy has its first configuration, as every later Restart then does.
func (e *Envoy) AwaitReady() {
	e.t.Helper()
	e.Ready = Answers(e.AdminURL + "/ready")
	e.await("to be ready", e.Ready)
}

// Get returns the body of a path of Envoy's admin interface, such as /config_dump.
func (e *Envoy) Get(t T, path string) string {
	t.Helper()
	body, err := Fetch(e.AdminURL + path)
	must(t, err)
	return body
}

// Stat sums the counters and gauges whose names hold all the texts.
func (e *Envoy) Stat(t T, texts ...string) (sum int) {
	t.Helper()
	for line := range strings.Lines(e.Get(t, "/stats?usedonly")) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		if n, err := strconv.Atoi(value); err == nil && contains(name, texts...) == nil {
			sum += n
		}
	}
	return sum
}

// Client returns a client that sends requests for the host to this Envoy.
func (e *Envoy) Client(t T, host string) Client { return NewClient(t, host, e.Addr) }
