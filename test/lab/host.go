package lab

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
)

var addresses struct {
	sync.Mutex
	// claims stay open until the process ends.
	claims []net.Listener
	prefix string
	left   int
}

// IP returns a loopback address that nothing else on this machine has been given, so any port on it is free.
func IP(t T) string {
	t.Helper()
	ip, err := newIP()
	must(t, err)
	return ip
}

// newIP hands out a /24 at a time. An abstract socket of the block's name keeps other processes off it.
func newIP() (string, error) {
	a := &addresses
	a.Lock()
	defer a.Unlock()
	for a.left == 0 {
		a.prefix = fmt.Sprintf("127.%d.%d", 1+rand.IntN(254), rand.IntN(256))
		claim, err := net.Listen("unix", "@rollout-xds-lab/"+a.prefix)
		if err == nil {
			a.claims = append(a.claims, claim)
			a.left = 254
		} else if !errors.Is(err, syscall.EADDRINUSE) {
			return "", err
		}
	}
	a.left--
	return fmt.Sprintf("%s.%d", a.prefix, 254-a.left), nil
}

// Root is the repository's top folder, found from the working directory that the process started in.
func Root() string { return root }

var root = func() string {
	start, _ := os.Getwd()
	for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "test", "lab", "lab.go")); err == nil {
			return dir
		}
	}
	return start
}()

// ToolsDir is the folder that "make tools" fills.
func ToolsDir() string { return cmp.Or(os.Getenv("ROLLOUT_XDS_TOOLS"), filepath.Join(root, ".tools")) }

// toolsOf is the folder that has a program or a set of CRDs. "make ARGO=VERSION" keeps Argo's apart.
func toolsOf(name string) string {
	if name == "rollouts-controller" || name == ArgoCRDs {
		return cmp.Or(os.Getenv("ROLLOUT_XDS_ARGO"), ToolsDir())
	}
	return ToolsDir()
}

// Tool returns the path of a program that "make tools" fetches. For Envoy, $ENVOY_BIN and PATH come first.
func Tool(t T, name string) string {
	t.Helper()
	if name == "envoy" {
		own := os.Getenv("ENVOY_BIN")
		path, err := exec.LookPath(cmp.Or(own, name))
		if err == nil {
			return path
		}
		if own != "" {
			t.Fatalf("ENVOY_BIN: %v", err)
		}
	}
	path := filepath.Join(toolsOf(name), "bin", name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v: run \"make tools\"", err)
	}
	return path
}

// Binary returns the path of rollout-xds: $ROLLOUT_XDS_BIN, else one that is built on first use.
func Binary(t T) string {
	t.Helper()
	path, err := build()
	must(t, err)
	return path
}

var build = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("ROLLOUT_XDS_BIN"); path != "" {
		return filepath.Abs(path)
	}
	dir := filepath.Join(root, "bin", "lab")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	// Test packages run side by side, and only the first need link.
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	path := filepath.Join(dir, "rollout-xds")
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "./cmd/rollout-xds")
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building rollout-xds: %w\n%s", err, out)
	}
	return path, nil
})
