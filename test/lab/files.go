package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// FilesOptions shape a [Files] rig.
type FilesOptions struct {
	// Files are there before the server starts, by name.
	Files map[string]string
	// Serve gets --files added.
	Serve ServeOptions
	Envoy EnvoyOptions
}

// Files is "serve --files" on a folder, with one Envoy. More come from Replica.StartEnvoy.
type Files struct {
	Dir     string
	Replica *Replica
	Envoy   *Envoy

	t T
}

// StartFiles starts the rig that needs no cluster.
func StartFiles(t T, o FilesOptions) *Files {
	t.Helper()
	f := &Files{Dir: TempDir(t), t: t}
	for name, content := range o.Files {
		f.Write(name, content)
	}
	o.Serve.Args = append([]string{"--files", f.Dir}, o.Serve.Args...)
	f.Replica = Serve(t, o.Serve)
	f.Envoy = f.Replica.StartEnvoy(t, o.Envoy)
	t.Cleanup(func() {
		if t.Failed() {
			f.Replica.dump(t, "/v1/rollouts")
			f.Replica.dump(t, "/v1/proxies")
		}
	})
	return f
}

// Write replaces a file, in one step, with the YAML documents.
func (f *Files) Write(name string, documents ...string) {
	f.t.Helper()
	WriteFile(f.t, f.Dir, name, strings.Join(documents, "\n---\n"))
}

// Remove deletes a file.
func (f *Files) Remove(name string) {
	f.t.Helper()
	must(f.t, os.Remove(filepath.Join(f.Dir, name)))
}

// Client returns a client that sends requests for the host to the Envoy.
func (f *Files) Client(host string) Client { return f.Envoy.Client(f.t, host) }

// Pod is the manifest of a ready pod at the backend's address, labelled app and with the hash.
// Its first port is named http. Change it with [Merge].
func (b *Backend) Pod(namespace, app, hash string) string {
	ports := fmt.Sprintf("{name: http, containerPort: %d}", b.Ports[0])
	for _, port := range b.Ports[1:] {
		ports += fmt.Sprintf(", {containerPort: %d}", port)
	}
	return fmt.Sprintf(`apiVersion: v1
kind: Pod
metadata:
  namespace: %q
  name: %q
  labels: {app: %q, rollouts-pod-template-hash: %q}
spec:
  containers:
  - {name: app, image: "app:%s", ports: [%s], lifecycle: {preStop: {sleep: {seconds: 10}}}}
status:
  phase: Running
  podIP: %s
  conditions: [{type: Ready, status: "True"}]
`, namespace, b.Name, app, hash, b.Version, ports, b.IP)
}

// Patches of a Pod's manifest, for [Merge].
const (
	Unready     = `status: {conditions: [{type: Ready, status: "False"}]}`
	Terminating = `metadata: {deletionTimestamp: "2030-01-01T00:00:00Z"}`
)
