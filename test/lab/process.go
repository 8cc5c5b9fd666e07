package lab

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
)

// Command describes a child process.
type Command struct {
	Name, Path string
	Args       []string
	// Env is added to the lab's own environment. Dir defaults to a new folder.
	Env []string
	Dir string
	// Ready returns nil once the process is of use. It may be nil.
	Ready func() error
	// Forks says that the process has children, which must not outlive the lab either.
	Forks bool
}

// Process is a child that dies with its T, or with the lab's own process however that ends.
// If the T fails, the end of its log is printed.
type Process struct {
	Command
	LogFile string

	t    T
	mu   sync.Mutex
	last *run
}

// run is one life of a Process.
type run struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// StartProcess starts a command and waits until it is ready.
func StartProcess(t T, c Command) *Process {
	t.Helper()
	dir := TempDir(t)
	if c.Dir == "" {
		c.Dir = dir
	}
	p := &Process{Command: c, LogFile: filepath.Join(dir, "log"), t: t}
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("%s: end of %s:\n%s", p.Name, p.LogFile, tail(p.Log(), 15))
		}
	})
	p.Restart()
	return p
}

// Restart kills the process if it still runs, starts it again with p.Args, and waits until it is ready.
func (p *Process) Restart() {
	p.t.Helper()
	p.Kill()
	log, err := os.OpenFile(p.LogFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	must(p.t, err)
	defer log.Close()
	r := &run{cmd: exec.Command(p.Path, p.Args...), exited: make(chan struct{})}
	r.cmd.Dir = p.Dir
	r.cmd.Env = append(os.Environ(), p.Env...)
	r.cmd.Stdout = log
	r.cmd.Stderr = log
	r.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	started := make(chan error)
	go r.supervise(p.Forks, started)
	must(p.t, <-started)
	p.mu.Lock()
	p.last = r
	p.mu.Unlock()
	if p.Ready != nil {
		p.await("to be ready", p.Ready)
	}
}

func (r *run) supervise(forks bool, started chan<- error) {
	// Pdeathsig fires when the thread that forked ends, so that thread is kept until the child is gone.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(r.exited)
	err := r.cmd.Start()
	if err == nil && forks {
		// Pdeathsig is not inherited. This shell kills the child's group when its input closes.
		reaper := exec.Command("sh", "-c", "read _; kill -9 0")
		reaper.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: r.cmd.Process.Pid}
		if input, err := reaper.StdinPipe(); err == nil && reaper.Start() == nil {
			defer func() {
				_ = input.Close()
				_ = reaper.Wait()
			}()
		}
	}
	started <- err
	if err == nil {
		_ = r.cmd.Wait()
	}
}

// await is Await that gives up as soon as the process has exited.
func (p *Process) await(what string, check func() error) {
	p.t.Helper()
	Await(p.t, p.Name+" "+what, func() error {
		running := p.Running()
		err := check()
		if err != nil && !running {
			return hopeless{fmt.Errorf("it ended with %v", p.current().cmd.ProcessState)}
		}
		return err
	})
}

func (p *Process) current() *run {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.last
}

// PID is the current process id.
func (p *Process) PID() int { return p.current().cmd.Process.Pid }

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.current().exited:
		return false
	default:
		return true
	}
}

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(s syscall.Signal) { _ = p.current().cmd.Process.Signal(s) }

// Kill ends the process with SIGKILL and waits for that.
func (p *Process) Kill() {
	if r := p.current(); r != nil {
		_ = r.cmd.Process.Kill()
		<-r.exited
	}
}

// Stop sends SIGTERM and returns the exit status.
func (p *Process) Stop() int {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Wait returns the exit status once the process has ended.
func (p *Process) Wait() int {
	p.t.Helper()
	Until(p.t, p.Name+" to exit", func() bool { return !p.Running() })
	return p.current().cmd.ProcessState.ExitCode()
}

// Freeze stops the process with SIGSTOP, and waits until it stands still.
func (p *Process) Freeze() {
	p.t.Helper()
	p.Signal(syscall.SIGSTOP)
	Until(p.t, p.Name+" to freeze", func() bool { return procStat(p.PID()).state == "T" })
}

// Thaw undoes Freeze.
func (p *Process) Thaw() { p.Signal(syscall.SIGCONT) }

// Children returns the ids of the live processes that this one has started, such as Argo's plugins.
func (p *Process) Children() []int { return children(p.PID()) }

func children(parent int) (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, e := range entries {
		var pid int
		if _, err := fmt.Sscan(e.Name(), &pid); err == nil {
			if s := procStat(pid); s.parent == parent && s.state != "Z" {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

type stat struct {
	state  string
	parent int
}

func procStat(pid int) (s stat) {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	_, _ = fmt.Sscan(string(data[bytes.LastIndexByte(data, ')')+1:]), &s.state, &s.parent)
	return s
}

// Log is all that the process has printed, over all its restarts.
func (p *Process) Log() string {
	data, _ := os.ReadFile(p.LogFile)
	return string(data)
}

// AwaitLog waits until the log holds the text.
func (p *Process) AwaitLog(text string) {
	p.t.Helper()
	p.await("to log "+text, func() error { return contains(p.Log(), text) })
}

func contains(s string, texts ...string) error {
	for _, text := range texts {
		if !strings.Contains(s, text) {
			return fmt.Errorf("no %q in:\n%s", text, tail(s, 40))
		}
	}
	return nil
}

func tail(s string, n int) string {
	lines := strings.Split(strings.TrimSpace(s), "\n")
	lines = lines[max(0, len(lines)-n):]
	for i, line := range lines {
		lines[i] = fmt.Sprintf("%.500s", line)
	}
	return strings.Join(lines, "\n")
}

// Result is what a command left behind.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Run runs a program to its end.
func Run(t T, path string, args ...string) Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Output runs a program that must succeed, and returns its standard output.
func Output(t T, path string, args ...string) string {
	t.Helper()
	r := Run(t, path, args...)
	if r.Status != 0 {
		t.Fatalf("%s %s: exit status %d\n%s%s", path, strings.Join(args, " "), r.Status, r.Stdout, r.Stderr)
	}
	return r.Stdout
}

// direct ignores any proxy in the environment.
var direct = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: Patience / 4}

// Fetch returns the body of a URL. Any status but 200 is an error.
func Fetch(url string) (string, error) { return FetchWithToken(url, "") }

// FetchWithToken is [Fetch] with a bearer token.
func FetchWithToken(url, token string) (string, error) {
	req, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := direct.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, resp.Status, body)
	}
	return string(body), err
}

// Answers is a Command's Ready for a URL that must answer 200.
func Answers(url string) func() error {
	return func() error { _, err := Fetch(url); return err }
}
