package certs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// Folder keeps the CA at its top, and the rest under server/, admin/ and gateways/NAME/.
type Folder string

// A certificate is written after its key: a reader that sees the last file change finds a pair that fits.
var fileOrder = []string{caKey, caCert, tlsKey, tlsCert, tokenFile}

func (f Folder) dir(o owner) string {
	switch o.role {
	case roleCA:
		return string(f)
	case roleGateway:
		return filepath.Join(string(f), "gateways", o.gateway)
	}
	return filepath.Join(string(f), o.role)
}

func (f Folder) load(_ context.Context, o owner) (contents, error) {
	c := contents{}
	for _, name := range fileOrder {
		data, err := os.ReadFile(filepath.Join(f.dir(o), name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		c[name] = data
	}
	return c, nil
}

func (f Folder) save(_ context.Context, o owner, c contents) (written []string, err error) {
	if err := os.MkdirAll(f.dir(o), 0o755); err != nil {
		return nil, err
	}
	for _, name := range fileOrder {
		if c[name] == nil {
			continue
		}
		path := filepath.Join(f.dir(o), name)
		mode := fs.FileMode(0o600)
		if filepath.Ext(name) == ".crt" {
			mode = 0o644
		}
		if err := renameio.WriteFile(path, c[name], mode, renameio.WithTempDir(f.dir(o))); err != nil {
			return written, err
		}
		written = append(written, path)
	}
	return written, nil
}

// Secrets keeps PREFIX-ca, PREFIX-server, PREFIX-admin and PREFIX-gateway-NAME in Namespace.
// The Secret of a gateway named NS/NAME is in NS, where its proxies run.
type Secrets struct {
	Client            *rest.RESTClient
	Namespace, Prefix string
	// ClientNamespaces get a copy of PREFIX-admin.
	ClientNamespaces []string
}

func (s Secrets) place(o owner) (namespace, name string) {
	if o.role != roleGateway {
		return s.Namespace, s.Prefix + "-" + o.role
	}
	namespace, name, ok := strings.Cut(o.gateway, "/")
	if !ok {
		namespace = s.Namespace
		name = o.gateway
	}
	return namespace, s.Prefix + "-gateway-" + name
}

func (s Secrets) load(ctx context.Context, o owner) (contents, error) {
	namespace, name := s.place(o)
	var secret corev1.Secret
	err := s.Client.Get().Namespace(namespace).Resource("secrets").Name(name).Do(ctx).Into(&secret)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading Secret %s/%s: %w", namespace, name, err)
	}
	return secret.Data, nil
}

func (s Secrets) save(ctx context.Context, o owner, c contents) (written []string, err error) {
	home, name := s.place(o)
	namespaces := []string{home}
	if o.role == roleAdmin {
		namespaces = append(namespaces, s.ClientNamespaces...)
	}
	var failed []error
	for _, namespace := range namespaces {
		err := s.apply(ctx, newSecret(namespace, name, o, c))
		if err == nil {
			written = append(written, "Secret "+namespace+"/"+name)
			continue
		}
		failed = append(failed, fmt.Errorf("writing Secret %s/%s: %w", namespace, name, err))
		if namespace == home {
			break // A client must not get a token that the server lacks.
		}
	}
	return written, errors.Join(failed...)
}

func newSecret(namespace, name string, o owner, c contents) *corev1.Secret {
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace,
			Name:      name,
			Labels:    map[string]string{"app.kubernetes.io/name": "rollout-xds"},
		},
		Data: c,
	}
	if c[tlsCert] != nil {
		secret.Type = corev1.SecretTypeTLS
	}
	if o.role == roleCA {
		secret.Immutable = new(true) // If two runs each make a CA at once, the second then fails.
	}
	return secret
}

// apply is server-side, as only then can the right to create be limited to these names.
func (s Secrets) apply(ctx context.Context, secret *corev1.Secret) error {
	secret.APIVersion = "v1"
	secret.Kind = "Secret"
	body, err := json.Marshal(secret)
	if err != nil {
		return err
	}
	return s.Client.Patch(types.ApplyPatchType).Namespace(secret.Namespace).Resource("secrets").Name(secret.Name).
		Param("fieldManager", "rollout-xds").Param("force", "true").Body(body).Do(ctx).Error()
}
