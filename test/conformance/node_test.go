package conformance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gw "sigs.k8s.io/gateway-api/apis/v1"
)

const nodeName = "node"

// node is the scheduler and the kubelet, and also the operator who runs an Envoy for each Gateway.
type node struct {
	client client.Client
	// dir holds the files of each pod's volumes.
	dir     string
	lastIP  netip.Addr
	running map[types.UID]*sandbox
	logs    sync.Map // "namespace/pod" to *podLog
}

// sandbox is a process with a network namespace and an address of its own.
type sandbox struct {
	cmd *exec.Cmd
	ip  string
}

func startNode(t *testing.T, api client.Client) *node {
	n := &node{client: api, dir: t.TempDir(), lastIP: netip.MustParseAddr(nodeIP), running: map[types.UID]*sandbox{}}
	require.NoError(t, api.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodeName}}))
	ctx, cancel := context.WithCancel(context.Background())
	var done sync.WaitGroup
	done.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
			if err := n.sync(ctx); err != nil && ctx.Err() == nil {
				t.Log("the node will try again:", err)
			}
		}
	})
	t.Cleanup(func() {
		cancel()
		done.Wait()
		n.stopAllBut(nil)
	})
	return n
}

func (n *node) sync(ctx context.Context) error {
	var pods corev1.PodList
	var gateways gw.GatewayList
	if err := errors.Join(n.client.List(ctx, &pods), n.client.List(ctx, &gateways)); err != nil {
		return err
	}
	var errs []error
	alive := map[types.UID]bool{}
	for _, pod := range pods.Items {
		alive[pod.UID] = true
		errs = append(errs, n.syncPod(ctx, &pod))
	}
	for _, gateway := range gateways.Items {
		alive[gateway.UID] = true
		errs = append(errs, n.syncGateway(ctx, &gateway))
	}
	n.stopAllBut(alive)
	return errors.Join(errs...)
}

func (n *node) stopAllBut(alive map[types.UID]bool) {
	for uid, s := range n.running {
		if !alive[uid] {
			stop(s.cmd)
			delete(n.running, uid)
		}
	}
}

// sandbox starts a command on the bridge.
func (n *node) sandbox(uid types.UID, log io.Writer, env []string, command ...string) error {
	n.lastIP = n.lastIP.Next()
	s := &sandbox{ip: n.lastIP.String()}
	// The shell waits for its input to end, by when it has been given eth0.
	const script = `read -r _; ip link set lo up && ip address add "$0/16" dev eth0 && ip link set eth0 up && exec "$@"`
	s.cmd = exec.Command("sh", append([]string{"-c", script, s.ip}, command...)...)
	s.cmd.Env, s.cmd.Stdout, s.cmd.Stderr = append(env, "PATH="+os.Getenv("PATH")), log, log
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	input, err := s.cmd.StdinPipe()
	if err != nil {
		return err
	}
	defer input.Close()
	if err := s.cmd.Start(); err != nil {
		return err
	}
	n.running[uid] = s
	pid := strconv.Itoa(s.cmd.Process.Pid)
	return run("ip", "link", "add", "v"+pid, "master", "pods", "up", "type", "veth", "peer", "name", "eth0", "netns", pid)
}

// syncPod runs the suite's echo server, whatever the image. The pods for UDP and DNS, which
// no test of a supported feature calls, run it too, as the suite waits for every pod to be ready.
func (n *node) syncPod(ctx context.Context, pod *corev1.Pod) error {
	switch {
	case pod.DeletionTimestamp != nil:
		return n.client.Delete(ctx, pod, client.GracePeriodSeconds(0))
	case pod.Spec.NodeName == "":
		return n.client.SubResource("binding").
			Create(ctx, pod, &corev1.Binding{Target: corev1.ObjectReference{Name: nodeName}})
	case n.running[pod.UID] == nil:
		env, err := n.environment(ctx, pod)
		if err != nil {
			return err
		}
		log := &podLog{}
		n.logs.Store(pod.Namespace+"/"+pod.Name, log)
		return n.sandbox(pod.UID, log, env, os.Getenv(echoEnv))
	case pod.Status.PodIP != "":
		return nil
	}
	ip := n.running[pod.UID].ip
	conn, err := net.DialTimeout("tcp", ip+":3000", time.Second)
	if err != nil {
		return err
	}
	defer conn.Close()
	pod.Status.Phase, pod.Status.PodIP, pod.Status.PodIPs = corev1.PodRunning, ip, []corev1.PodIP{{IP: ip}}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	return n.client.Status().Update(ctx, pod)
}

// syncGateway starts an Envoy, behind a Service whose load balancer address is the Envoy's own.
func (n *node) syncGateway(ctx context.Context, gateway *gw.Gateway) error {
	if n.running[gateway.UID] != nil {
		return nil
	}
	bootstrap, err := exec.Command(product, "bootstrap", "--xds-address", xdsAddress,
		"--gateway", gateway.Namespace+"/"+gateway.Name, "--id", string(gateway.UID)).Output()
	if err != nil {
		return fmt.Errorf("bootstrap: %w", err)
	}
	log, err := os.Create(filepath.Join(*logDir, "envoy-"+gateway.Name+".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	err = n.sandbox(
		gateway.UID,
		log,
		nil,
		tool("envoy"),
		"--config-yaml",
		string(bootstrap),
		"--concurrency",
		"1",
		"--disable-hot-restart",
		"--drain-time-s",
		"1",
	)
	if err != nil {
		return err
	}
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:    gateway.Namespace,
			GenerateName: "envoy-",
			Labels:       map[string]string{gw.GatewayNameLabelKey: gateway.Name},
			OwnerReferences: []metav1.OwnerReference{
				{APIVersion: gw.GroupVersion.String(), Kind: "Gateway", Name: gateway.Name, UID: gateway.UID},
			},
		},
		Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 80}}},
	}
	if err := n.client.Create(ctx, service); err != nil {
		return err
	}
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: n.running[gateway.UID].ip}}
	return n.client.Status().Update(ctx, service)
}

// podLog is a pod's output, with the time of each piece.
type podLog struct {
	mu     sync.Mutex
	times  []time.Time
	pieces []string
}

func (l *podLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.times, l.pieces = append(l.times, time.Now()), append(l.pieces, string(p))
	return len(p), nil
}

func (l *podLog) since(t time.Time) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	first, _ := slices.BinarySearchFunc(l.times, t, time.Time.Compare)
	return strings.Join(l.pieces[first:], "")
}

var logPath = regexp.MustCompile(`^/api/v1/namespaces/([^/]+)/pods/([^/]+)/log$`)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// serveLogs answers the suite's requests for pod logs, by which it counts mirrored requests.
func (n *node) serveLogs(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		log, ok := n.logs.Load(logPath.ReplaceAllString(r.URL.Path, "$1/$2"))
		if !ok {
			return next.RoundTrip(r)
		}
		since, err := time.Parse(time.RFC3339, r.URL.Query().Get("sinceTime"))
		if err != nil {
			return nil, err
		}
		return &http.Response{
			StatusCode: http.StatusOK,
			Body:       io.NopCloser(strings.NewReader(log.(*podLog).since(since))),
			Request:    r,
		}, nil
	})
}
