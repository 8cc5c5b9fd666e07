package install

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func runIn(t *testing.T, dir string, env []string, words ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), words[0], words[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return strings.TrimSpace(string(out))
}

func TestGoInstall(t *testing.T) {
	t.Parallel()
	const module = "github.com/rollout-xds/rollout-xds"
	dir := lab.TempDir(t)
	repository := filepath.Join(dir, "repository.git")
	// Fixed dates make the same files the same commit, which the Go caches then hold only once.
	env := []string{
		"GIT_CONFIG_NOSYSTEM=1",
		"GIT_ALLOW_PROTOCOL=file",
		"GIT_AUTHOR_DATE=2026-01-01T00:00:00Z",
		"GIT_COMMITTER_DATE=2026-01-01T00:00:00Z",
		"GIT_CONFIG_GLOBAL=" + lab.WriteFile(t, dir, "gitconfig", fmt.Sprintf(
			"[user]\nname = test\nemail = test@example.com\n[url \"file://%s\"]\ninsteadOf = https://%s\n", repository, module)),
		"GONOPROXY=" + module,
		"GONOSUMDB=*",
		"GOBIN=" + dir,
	}
	git := func(args ...string) string {
		return runIn(
			t,
			lab.Root(),
			env,
			append([]string{"git", "--git-dir", repository, "--work-tree", lab.Root()}, args...)...)
	}
	runIn(t, dir, env, "git", "init", "--quiet", "--bare", repository)
	git("add", "--all")
	git("commit", "--quiet", "--message", "The working tree")
	commit := git("rev-parse", "HEAD")
	runIn(t, dir, env, "go", "install", module+"/cmd/rollout-xds@"+commit)

	binary := filepath.Join(dir, "rollout-xds")
	if version := lab.Output(t, binary, "version"); !strings.Contains(version, commit[:12]) {
		t.Errorf("version: %s", version)
	}
	servesTheReadme(t, binary, file("README.md"))
}

// The archive has goreleaser's layout. Its binary is the usual build, as a static one takes minutes.
func TestArchive(t *testing.T) {
	t.Parallel()
	var config struct{ Archives []struct{ Files []string } }
	check(t, yaml.Unmarshal([]byte(read(t, file(".goreleaser.yaml"))), &config))
	archive, dir := filepath.Join(lab.TempDir(t), "rollout-xds.tar"), lab.TempDir(t)
	runIn(t, lab.Root(), nil, append([]string{"tar", "-cf", archive}, config.Archives[0].Files...)...)
	runIn(t, filepath.Dir(lab.Binary(t)), nil, "tar", "-rf", archive, filepath.Base(lab.Binary(t)))
	runIn(t, dir, nil, "tar", "-xf", archive)
	servesTheReadme(t, filepath.Join(dir, filepath.Base(lab.Binary(t))), filepath.Join(dir, "README.md"))
}

// servesTheReadme gives the README's Rollout the pod and the status that a cluster would.
func servesTheReadme(t *testing.T, binary, readme string) {
	var example string
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(read(t, readme), -1) {
		if example == "" && strings.Contains(block[1], "kind: Rollout") {
			example = regexp.MustCompile(`containerPort: \d+`).
				ReplaceAllString(block[1], "containerPort: "+strconv.Itoa(lab.Port))
		}
	}
	var rollout struct {
		Metadata struct{ Namespace string }
		Spec     struct {
			Selector struct{ MatchLabels map[string]string }
			Strategy struct {
				Canary struct {
					TrafficRouting struct {
						Plugins map[string]struct{ Hosts []string }
					}
				}
			}
		}
	}
	check(t, yaml.Unmarshal([]byte(example), &rollout))
	hosts := rollout.Spec.Strategy.Canary.TrafficRouting.Plugins[lab.PluginName].Hosts
	if len(hosts) == 0 {
		t.Fatalf("%s has no Rollout with hosts", readme)
	}
	dir, ip := lab.TempDir(t), lab.IP(t)
	lab.WriteFile(t, dir, "manifests/rollout.yaml", lab.Merge(example, "status: {stableRS: a, currentPodHash: a}"))
	lab.WriteFile(
		t,
		dir,
		"manifests/pod.yaml",
		lab.StartBackend(t, "v1").Pod(rollout.Metadata.Namespace, rollout.Spec.Selector.MatchLabels["app"], "a"),
	)

	lab.StartProcess(t, lab.Command{Name: "serve", Path: binary, Dir: dir, Args: []string{
		"serve",
		"--files",
		"manifests",
		"--xds-address",
		ip + ":28000",
		"--admin-address",
		ip + ":28080",
		"--gateway",
		"default=" + ip + ":21000",
	}})
	runIn(
		t,
		dir,
		nil,
		binary,
		"bootstrap",
		"--xds-address",
		ip+":28000",
		"--envoy-admin-address",
		ip+":29901",
		"--output",
		"envoy.json",
	)
	lab.StartProcess(
		t,
		lab.Command{
			Name: "envoy",
			Path: lab.Tool(t, "envoy"),
			Dir:  dir,
			Args: []string{"-c", "envoy.json", "--disable-hot-restart", "--concurrency", "1"},
		},
	)
	lab.NewClient(t, hosts[0], ip+":21000").Await(lab.All("v1"))
}
