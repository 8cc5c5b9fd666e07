package lab

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// The sets of CRDs that "make tools" fetches.
const (
	ArgoCRDs       = "argo"
	GatewayAPICRDs = "gateway-api"
	IstioCRDs      = "istio"
)

// ClusterOptions shape a cluster.
type ClusterOptions struct {
	// CRDs are installed beside Argo's, which NoArgoCRDs leaves out.
	CRDs       []string
	NoArgoCRDs bool
	// Bare leaves out the controller manager and the kubelet.
	Bare bool
	// PodIP replaces the source of pods' addresses. Inside a network namespace it can give ones that
	// EndpointSlices accept, as they do not loopback; with it the EndpointSlice controller runs too.
	PodIP func() (string, error)
}

// Cluster is a control plane with RBAC. Its clients and Kubeconfig have every right.
type Cluster struct {
	Kubeconfig string
	Config     *rest.Config
	Core       kubernetes.Interface
	Dynamic    dynamic.Interface
	// APIServer can be killed and restarted; its data stays. Controllers is nil in a bare cluster.
	APIServer, Controllers *Process

	mapper  *restmapper.DeferredDiscoveryRESTMapper
	kubelet *kubelet
	url, ca string
}

// StartCluster starts etcd and the API server and, unless it is bare, what turns ReplicaSets and
// Deployments into running pods.
func StartCluster(t T, o ClusterOptions) *Cluster {
	t.Helper()
	c := startAPIServer(t)
	if !o.NoArgoCRDs {
		c.InstallCRDs(t, ArgoCRDs)
	}
	c.InstallCRDs(t, o.CRDs...)
	if o.Bare {
		return c
	}
	controllers := "replicaset,deployment,garbagecollector"
	if o.PodIP != nil {
		controllers += ",endpointslice"
	} else {
		o.PodIP = newIP
	}
	c.Controllers = StartProcess(t, Command{
		Name: "kube-controller-manager",
		Path: Tool(t, "kube-controller-manager"),
		Args: []string{
			"--kubeconfig", c.Kubeconfig, "--controllers", controllers, "--leader-elect=false", "--secure-port=0",
			"--kube-api-qps=500", "--kube-api-burst=500",
		},
	})
	c.Apply(t, "", "{apiVersion: v1, kind: Node, metadata: {name: "+nodeName+"}}")
	c.kubelet = startKubelet(t, c.Core, o.PodIP)
	return c
}

func startAPIServer(t T) *Cluster {
	t.Helper()
	ip := IP(t)
	dir := TempDir(t)
	token := rand.Text()
	etcd := "http://" + ip + ":22379"
	peer := "http://" + ip + ":22380"
	StartProcess(t, Command{Name: "etcd", Path: Tool(t, "etcd"), Ready: Answers(etcd + "/health"), Args: []string{
		"--data-dir=data", "--unsafe-no-fsync", "--log-level=error",
		"--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default=" + peer,
	}})

	chain, key, err := cert.GenerateSelfSignedCertKey(ip, nil, nil)
	must(t, err)
	signer, err := keyutil.MakeEllipticPrivateKeyPEM()
	must(t, err)
	signerFile := WriteFile(t, dir, "accounts.key", string(signer))
	c := &Cluster{url: "https://" + ip + ":26443", ca: WriteFile(t, dir, "tls.crt", string(chain))}
	c.Kubeconfig = c.kubeconfig(t, token)
	c.Config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig)
	must(t, err)
	c.Config.QPS = -1
	c.Config.WarningHandler = rest.NoWarnings{}
	c.Core = kubernetes.NewForConfigOrDie(c.Config)
	c.Dynamic = dynamic.NewForConfigOrDie(c.Config)
	c.mapper = restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(c.Core.Discovery()))

	c.APIServer = StartProcess(t, Command{
		Name: "kube-apiserver", Path: Tool(t, "kube-apiserver"), Env: []string{"GOGC=300"},
		Args: []string{
			"--etcd-servers", etcd, "--bind-address", ip, "--advertise-address", ip, "--secure-port=26443",
			"--tls-cert-file", c.ca, "--tls-private-key-file", WriteFile(t, dir, "tls.key", string(key)),
			"--token-auth-file", WriteFile(t, dir, "tokens.csv", token+",admin,admin,system:masters\n"),
			"--service-account-key-file", signerFile, "--service-account-signing-key-file", signerFile,
			"--service-account-issuer", c.url, "--authorization-mode=RBAC", "--service-cluster-ip-range=10.96.0.0/16",
			"--endpoint-reconciler-type=none", "--disable-admission-plugins=ServiceAccount",
			"--enable-priority-and-fairness=false",
		},
		Ready: func() error {
			if err := c.Core.Discovery().RESTClient().Get().AbsPath("/readyz").Do(context.Background()).Error(); err != nil {
				return err
			}
			_, err := c.Core.CoreV1().Namespaces().Get(context.Background(), "default", metav1.GetOptions{})
			return err
		},
	})
	return c
}

func (c *Cluster) kubeconfig(t T, token string) string {
	t.Helper()
	return WriteFile(t, TempDir(t), "kubeconfig", fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: lab}}]
clusters: [{name: lab, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: lab, user: {token: %q}}]
`, c.url, c.ca, token))
}

// relayed returns a copy of a kubeconfig that reaches the API server through a relay.
func (c *Cluster) relayed(t T, kubeconfig string) (string, *Relay) {
	t.Helper()
	address := strings.TrimPrefix(c.url, "https://")
	relay := StartRelay(t, address)
	config, err := clientcmd.LoadFromFile(kubeconfig)
	must(t, err)
	for _, cluster := range config.Clusters {
		cluster.Server = "https://" + relay.Addr
		cluster.TLSServerName, _, _ = strings.Cut(address, ":")
	}
	path := filepath.Join(TempDir(t), "kubeconfig")
	must(t, clientcmd.WriteToFile(*config, path))
	return path, relay
}

// InstallCRDs installs sets of CRDs, and waits until they are served.
func (c *Cluster) InstallCRDs(t T, sets ...string) {
	t.Helper()
	var kinds []schema.GroupKind
	for _, set := range sets {
		files, _ := filepath.Glob(filepath.Join(toolsOf(set), "crds", set, "*.yaml"))
		if len(files) == 0 {
			t.Fatalf("no CRDs of %s in %s: run \"make tools\"", set, toolsOf(set))
		}
		for _, file := range files {
			data, err := os.ReadFile(file)
			must(t, err)
			for _, crd := range decode(t, string(data)) {
				// Creating costs a fraction of applying, which would track each field of the schema.
				_, err := c.resource(t, crd, "").Create(context.Background(), crd, metav1.CreateOptions{})
				must(t, err)
				group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
				kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
				kinds = append(kinds, schema.GroupKind{Group: group, Kind: kind})
			}
		}
	}
	for _, kind := range kinds {
		c.mapping(t, kind)
	}
}

func (c *Cluster) mapping(t T, kind schema.GroupKind, versions ...string) (m *meta.RESTMapping) {
	t.Helper()
	Await(t, "the API server to know "+kind.String(), func() (err error) {
		m, err = c.mapper.RESTMapping(kind, versions...)
		if err != nil {
			c.mapper.Reset()
		}
		return err
	})
	return m
}

func (c *Cluster) resource(t T, o *unstructured.Unstructured, namespace string) dynamic.ResourceInterface {
	t.Helper()
	m := c.mapping(t, o.GroupVersionKind().GroupKind(), o.GroupVersionKind().Version)
	if m.Scope.Name() == meta.RESTScopeNameRoot {
		return c.Dynamic.Resource(m.Resource)
	}
	return c.Dynamic.Resource(m.Resource).Namespace(cmp.Or(o.GetNamespace(), namespace, "default"))
}

func decode(t T, documents ...string) (objects []*unstructured.Unstructured) {
	t.Helper()
	for _, document := range documents {
		// The leading marker keeps YAML in braces from being taken for JSON.
		decoder := utilyaml.NewYAMLToJSONDecoder(strings.NewReader("---\n" + document))
		for {
			o := new(unstructured.Unstructured)
			err := decoder.Decode(&o.Object)
			if errors.Is(err, io.EOF) {
				break
			}
			must(t, err)
			if len(o.Object) > 0 {
				objects = append(objects, o)
			}
		}
	}
	return objects
}

// Apply applies YAML on the server side, overriding other writers. Objects that name no namespace
// go into the one given. An object's status, if it has one, is applied as well.
func (c *Cluster) Apply(t T, namespace string, documents ...string) {
	t.Helper()
	options := metav1.ApplyOptions{FieldManager: "lab", Force: true}
	for _, o := range decode(t, documents...) {
		resource := c.resource(t, o, namespace)
		_, err := resource.Apply(context.Background(), o.GetName(), o, options)
		if status, _ := o.Object["status"].(map[string]any); err == nil && len(status) > 0 {
			_, err = resource.ApplyStatus(context.Background(), o.GetName(), o, options)
		}
		must(t, err)
	}
}

// Kubectl runs kubectl, which must succeed, and returns its output.
func (c *Cluster) Kubectl(t T, args ...string) string {
	t.Helper()
	cache := filepath.Join(filepath.Dir(c.Kubeconfig), "cache")
	return Output(t, Tool(t, "kubectl"), append([]string{"--kubeconfig", c.Kubeconfig, "--cache-dir", cache}, args...)...)
}

// Rights for an Account.
var (
	ReadAll = rbacv1.PolicyRule{
		APIGroups: []string{"*"},
		Resources: []string{"*"},
		Verbs:     []string{"get", "list", "watch"},
	}
	WriteEvents = rbacv1.PolicyRule{
		APIGroups: []string{"", "events.k8s.io"},
		Resources: []string{"events"},
		Verbs:     []string{"create", "patch", "update"},
	}
)

// Account returns the kubeconfig of a new account that has these rights in all namespaces.
func (c *Cluster) Account(t T, rules ...rbacv1.PolicyRule) string {
	t.Helper()
	ctx := context.Background()
	name := "account-" + strings.ToLower(rand.Text()[:8])
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}, Rules: rules}
	_, err := c.Core.RbacV1().ClusterRoles().Create(ctx, role, metav1.CreateOptions{})
	must(t, err)
	c.Apply(t, "default", fmt.Sprintf(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s},
 roleRef: {kind: ClusterRole, name: %[1]s},
 subjects: [{kind: ServiceAccount, namespace: default, name: %[1]s}]}`, name))
	if len(rules) > 0 {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:default:" + name,
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Group:    rules[0].APIGroups[0],
				Resource: rules[0].Resources[0],
				Verb:     rules[0].Verbs[0],
			},
		}}
		Until(t, "the rights to take effect", func() bool {
			answer, err := c.Core.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
			return err == nil && answer.Status.Allowed
		})
	}
	return c.KubeconfigOf(t, "default", name)
}

// KubeconfigOf returns the kubeconfig of a ServiceAccount that exists.
func (c *Cluster) KubeconfigOf(t T, namespace, name string) string {
	t.Helper()
	request := &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(30 * 24 * 3600))},
	}
	token, err := c.Core.CoreV1().ServiceAccounts(namespace).
		CreateToken(context.Background(), name, request, metav1.CreateOptions{})
	must(t, err)
	return c.kubeconfig(t, token.Status.Token)
}

// StartArgo starts the Argo Rollouts controller, with "rollout-xds plugin" and these flags registered
// under both [PluginName] and [GatewayAPIPluginName].
func (c *Cluster) StartArgo(t T, pluginArgs ...string) *Process {
	t.Helper()
	return c.startArgo(t, Binary(t), pluginArgs)
}

func (c *Cluster) startArgo(t T, binary string, pluginArgs []string) *Process {
	t.Helper()
	var plugins string
	for _, name := range []string{PluginName, GatewayAPIPluginName} {
		plugins += fmt.Sprintf("- name: %s\n  location: file://%s\n  args:\n  - plugin\n", name, binary)
		for _, arg := range pluginArgs {
			plugins += fmt.Sprintf("  - %q\n", arg)
		}
	}
	c.Apply(t, "argo-rollouts", "{apiVersion: v1, kind: Namespace, metadata: {name: argo-rollouts}}",
		fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: argo-rollouts-config},
 data: {trafficRouterPlugins: %q}}`, plugins))
	dir := TempDir(t)
	// Argo's copies of the plugin are large, and explain no failure.
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return StartProcess(t, Command{
		Name: "argo", Path: Tool(t, "rollouts-controller"), Dir: dir, Forks: true,
		// The plugin takes its credentials from Argo's environment, as it does in a pod.
		Env: []string{"POD_NAMESPACE=argo-rollouts", "KUBECONFIG=" + c.Kubeconfig, "TMPDIR=" + dir},
		// Argo would bind these two ports on all addresses. Argo 1.8 knows only this spelling of the first.
		Args: []string{
			"--kubeconfig", c.Kubeconfig, "--leader-elect=false",
			"--metricsport=-1", "--healthzPort=-1", "--qps=500", "--burst=500",
		},
	})
}
