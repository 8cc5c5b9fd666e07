// Demo walks the example Rollout through its steps, on the real server and a real Envoy, and then
// releases a broken version. There is no cluster: it writes the status that Argo and the plugin would into a
// folder that the server watches.
package main

import (
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

const (
	example = "deploy/examples/basic/rollout.yaml"
	host    = "shop.example.com"
	id      = "default/shop"
	// requests of each kind are counted at each step.
	requests = 1000
)

func main() {
	keep := flag.Bool("keep", false, "stay up afterwards, in the middle of another update")
	flag.Parse()
	lab.Main(func(t lab.T) {
		d := start(t, os.Stdout)
		d.walk()
		d.releaseBroken()
		if *keep && !t.Failed() {
			d.keep()
			select {}
		}
		fmt.Println("To try it with curl: make demo KEEP=1. With the real Argo controller: make lab.")
	})
}

// step is what the demo reads of a Rollout's step.
type step struct {
	SetWeight      *int
	SetHeaderRoute *struct{ Name string }
	SetMirrorRoute *struct {
		Match      []struct{}
		Percentage int
	}
}

type demo struct {
	t        lab.T
	out      io.Writer
	files    *lab.Files
	client   lab.Client
	manifest string
	steps    []step
	// pods has one backend for each version, which also serves as the pod template's hash.
	pods   map[string]*lab.Backend
	writes int
}

func start(t lab.T, out io.Writer) *demo {
	var rollout struct {
		Spec struct {
			Strategy struct{ Canary struct{ Steps []step } }
		}
	}
	manifest, err := os.ReadFile(filepath.Join(lab.Root(), example))
	if err == nil {
		err = yaml.Unmarshal(manifest, &rollout)
	}
	if err != nil {
		t.Fatalf("%v", err)
	}
	files := lab.StartFiles(t, lab.FilesOptions{})
	return &demo{
		t: t, out: out, files: files, client: files.Client(host), manifest: string(manifest),
		steps: rollout.Spec.Strategy.Canary.Steps, pods: map[string]*lab.Backend{},
	}
}

// set writes the Rollout's status and its pods, and waits for Envoy's acknowledgement as the plugin would.
// Each patch is merged into the Rollout.
func (d *demo) set(stable, canary string, index, weight int, patches ...string) {
	d.writes++
	phase := "Progressing"
	if stable == canary {
		phase = "Healthy"
	}
	rollout := lab.Merge(d.manifest, fmt.Sprintf(`
metadata: {resourceVersion: "%d"}
status:
  phase: %s
  stableRS: %s
  currentPodHash: %s
  currentStepIndex: %d
  canary:
    weights: {stable: {podTemplateHash: %[3]s, weight: %[6]d}, canary: {podTemplateHash: %[4]s, weight: %[7]d}}`,
		d.writes, phase, stable, canary, index, 100-weight, weight))
	documents := []string{lab.Merge(rollout, patches...)}
	for _, version := range slices.Compact([]string{stable, canary}) {
		if d.pods[version] == nil {
			d.pods[version] = lab.StartBackend(d.t, version)
		}
		documents = append(documents, d.pods[version].Pod("default", "shop", version))
	}
	d.files.Write("shop.yaml", documents...)
	d.files.Replica.AwaitServed(d.t, id, strconv.Itoa(d.writes))
}

const row = "%-26s %-23s %-23s %6v %7v\n"

// walk goes from blue to yellow.
func (d *demo) walk() {
	d.set("blue", "blue", len(d.steps), 0)
	d.client.Await(lab.All("blue"))
	load := d.client.LoadAt(2, time.Millisecond)

	fmt.Fprintf(d.out, "\nUpdating %s from blue to yellow, through Envoy.\n", example)
	fmt.Fprintf(d.out,
		"Each row counts %d plain requests and %[1]d with the header, by the version that answered.\n\n", requests)
	fmt.Fprintf(d.out, row, "STEP", "PLAIN", "x-canary: yes", "COPIED", "FAILED")
	d.count("before the update")
	weight := 0
	for i, s := range d.steps {
		var name string
		switch {
		case s.SetWeight != nil:
			weight = *s.SetWeight
			name = fmt.Sprint("setWeight ", *s.SetWeight)
		case s.SetHeaderRoute != nil:
			name = "setHeaderRoute"
		case s.SetMirrorRoute != nil && len(s.SetMirrorRoute.Match) > 0:
			name = fmt.Sprintf("setMirrorRoute %d%%", s.SetMirrorRoute.Percentage)
		case s.SetMirrorRoute != nil:
			name = "setMirrorRoute off"
		}
		d.set("blue", "yellow", i, weight)
		if name != "" {
			d.count(fmt.Sprint(i, " ", name))
		}
	}
	d.set("blue", "yellow", len(d.steps), 100)
	d.set("yellow", "yellow", len(d.steps), 0)
	d.count("promoted")

	counts := load.Stop()
	fmt.Fprintf(d.out, "\nA constant load ran across all the changes: %d more requests, of which %d failed.\n",
		counts.Total(), counts.Failed)
}

// count prints a row. Its requests have a path of their own, by which their copies are known.
func (d *demo) count(name string) {
	path := fmt.Sprint("/row", d.writes)
	plain := d.client.Path(path).Sample(requests)
	testers := d.client.Canary().Sample(requests)
	copied := 0
	for _, pod := range d.pods {
		for _, r := range pod.Received() {
			if r.Mirror && r.Path == path {
				copied++
			}
		}
	}
	failed := plain.Failed + testers.Failed
	fmt.Fprintf(d.out, row, name, byVersion(plain), byVersion(testers), copied, failed)
	if failed > 0 {
		d.t.Errorf("requests failed: %v", append(plain.Failures, testers.Failures...))
	}
}

func byVersion(c lab.Counts) string {
	var parts []string
	for _, version := range slices.Sorted(maps.Keys(c.Versions)) {
		parts = append(parts, fmt.Sprint(version, " ", c.Versions[version]))
	}
	return strings.Join(parts, ", ")
}

// firstWeight finds the first setWeight step.
func (d *demo) firstWeight() (index, weight int) {
	index = slices.IndexFunc(d.steps, func(s step) bool { return s.SetWeight != nil })
	return index, *d.steps[index].SetWeight
}

// keep starts another update and leaves it at its first weight.
func (d *demo) keep() {
	index, weight := d.firstWeight()
	d.set("yellow", "purple", index, weight)
	fmt.Fprintf(d.out, `
Another update, from yellow to purple, now stands at %d%%. Try:

  curl -H 'Host: %s' http://%s/
  curl -H 'Host: %[2]s' -H 'x-canary: yes' http://%[3]s/
  bin/rollout-xds status --server %s

The status page is at %[4]s/, and edits to %s take effect at once.
Ctrl-C ends it.
`, weight, host, d.files.Envoy.Addr, d.files.Replica.URL, filepath.Join(d.files.Dir, "shop.yaml"))
}
