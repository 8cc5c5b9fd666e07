package conformance

import (
	"context"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// environment mounts a pod's volumes, and gives the echo server's variables. A pod has no file system of its own,
// so the paths in them are moved to a folder.
func (n *node) environment(ctx context.Context, pod *corev1.Pod) ([]string, error) {
	root := filepath.Join(n.dir, string(pod.UID))
	container := pod.Spec.Containers[0]
	env := []string{"POD_NAME=" + pod.Name, "NAMESPACE=" + pod.Namespace}
	for _, v := range container.Env {
		switch v.Name {
		case "GRPC_ECHO_SERVER", "TCP_ECHO_SERVER":
			env = append(env, v.Name+"="+v.Value)
		case "TLS_SERVER_CERT", "TLS_SERVER_PRIVKEY", "TLS_SERVER_PRIV_KEY", "TLS_CLIENT_CACERTS":
			env = append(env, v.Name+"="+filepath.Join(root, v.Value))
		}
	}
	for _, mount := range container.VolumeMounts {
		for _, volume := range pod.Spec.Volumes {
			if volume.Name != mount.Name {
				continue
			}
			if err := n.mount(ctx, pod.Namespace, volume, filepath.Join(root, mount.MountPath)); err != nil {
				return nil, err
			}
		}
	}
	return env, nil
}

// mount writes the items of a Secret or a ConfigMap. As with a kubelet, the pod waits until that exists.
func (n *node) mount(ctx context.Context, namespace string, volume corev1.Volume, dir string) error {
	files := map[string][]byte{}
	switch {
	case volume.Secret != nil:
		var secret corev1.Secret
		name := types.NamespacedName{Namespace: namespace, Name: volume.Secret.SecretName}
		if err := n.client.Get(ctx, name, &secret); err != nil {
			return err
		}
		for _, item := range volume.Secret.Items {
			files[item.Path] = secret.Data[item.Key]
		}
	case volume.ConfigMap != nil:
		var configMap corev1.ConfigMap
		name := types.NamespacedName{Namespace: namespace, Name: volume.ConfigMap.Name}
		if err := n.client.Get(ctx, name, &configMap); err != nil {
			return err
		}
		for _, item := range volume.ConfigMap.Items {
			files[item.Path] = []byte(configMap.Data[item.Key])
		}
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for name, data := range files {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			return err
		}
	}
	return nil
}
