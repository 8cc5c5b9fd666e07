package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	kubectl "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

func service(name string) string {
	return "apiVersion: v1\nkind: Service\nmetadata:\n  name: " + name + "\n"
}

func serviceJSON(name string) string {
	return `{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "` + name + `"}}`
}

func utf16(order unicode.Endianness, text string) string {
	out, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	return out
}

const ab = "Service default/a,Service default/b"

var two = service("a") + "---\n" + service("b")

var forms = map[string]struct{ text, want string }{
	"empty":          {"", ""},
	"comments":       {"# nothing\n---\n# more\n", ""},
	"documents":      {"---\n" + service("a") + "--- # next\n---\n" + service("b") + "...\n---", ab},
	"CR alone":       {strings.ReplaceAll(two, "\n", "\r"), ab},
	"BOM and CRLF":   {"\ufeff" + strings.ReplaceAll(two, "\n", "\r\n"), ab},
	"UTF-16LE":       {utf16(unicode.LittleEndian, two), ab},
	"UTF-16BE JSON":  {utf16(unicode.BigEndian, serviceJSON("a")+serviceJSON("b")), ab},
	"JSON stream":    {serviceJSON("a") + "\n\t" + serviceJSON("b"), ab},
	"JSON then YAML": {serviceJSON("a") + "\n---\n" + service("b"), ab},
	"flow YAML":      {"{apiVersion: v1, kind: Service, metadata: {name: a}}", "Service default/a"},
	"List": {
		"apiVersion: v1\nitems:\n- " + serviceJSON(
			"a",
		) + "\n- " + serviceJSON(
			"b",
		) + "\nkind: List\nmetadata:\n  resourceVersion: \"\"\n",
		ab,
	},
	"empty List": {"apiVersion: v1\nkind: List\nitems: null\n", ""},
	"typed list": {"apiVersion: v1\nkind: ServiceList\nitems:\n- metadata: {name: a}\n- metadata: {name: b}\n", ab},
	"other kinds": {
		"apiVersion: v1\nkind: ConfigMap\ndata: {a: '{{ .x }}'}\n---\napiVersion: serving.knative.dev/v1\nkind: Service\nmetadata: {name: a}\n",
		"",
	},
	"no namespace": {"apiVersion: v1\nkind: Namespace\nmetadata: {name: a, namespace: b}\n", "Namespace a"},
	"Istio's Gateway": {
		"apiVersion: networking.istio.io/v1alpha3\nkind: Gateway\nmetadata: {name: a, namespace: b}\n",
		"IstioGateway b/a",
	},
	"Secret of no use": {"apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData: {password: x}\n", ""},
	"stringData": {
		"apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData: {tls.crt: x}\n",
		"Secret default/a",
	},
}

func TestForms(t *testing.T) {
	for name, c := range forms {
		f, err := Parse("f", []byte(c.text))
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		var got []string
		for _, o := range f.Objects {
			got = append(got, o.Metadata().String())
		}
		if strings.Join(got, ",") != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

func TestValuesAreReadAsKubectlReadsThem(t *testing.T) {
	const text = `apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: a}
spec:
  scalars: [yes, Off, "no", 010, 0x10, 1_000, 1e3, 1.0, ~, 2026-01-02, 1:30, "a\tb"]
  base: &base {a: 1, b: 2}
  merged: {<<: *base, b: 3}
  twice: 1
  twice: 2
  80: number
  text: |
    one
     --- two
`
	var want struct{ Spec json.RawMessage }
	if err := kubectl.NewYAMLOrJSONDecoder(strings.NewReader(text), 4096).Decode(&want); err != nil {
		t.Fatal(err)
	}
	f, err := Parse("f", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want.Spec), string(f.Objects[0].(*input.Document).Spec)); diff != "" {
		t.Error(diff)
	}
}

func laughs() string {
	text := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		text += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	return text
}

var faults = map[string]struct{ text, want string }{
	"tab":           {two + "spec:\n\tports: []\n", "f:11: invalid YAML"},
	"indentation":   {two + "spec:\n    ports: []\n  type: x\n", "f:12: invalid YAML"},
	"list item":     {two + "spec:\n  ports:\n    - port: 1\n    name: x\n", "f:13: invalid YAML"},
	"colon":         {two + "spec: a: b\n", "f:10: invalid YAML"},
	"first line":    {service("a") + "---\na: b: c\n", "f:6: invalid YAML"},
	"cut JSON":      {"{\n\"kind\": \"Service\",\n\"meta", "f:3: invalid YAML"},
	"separator":     {service("a") + "--- x\n", "f:5: only a comment"},
	"scalar":        {two + "---\n\nhello\n", "f:12: expected a Kubernetes object"},
	"no kind":       {two + "---\napiVersion: v1\n", "f:11: the object lacks apiVersion or kind"},
	"misspelt kind": {"apiVersion: v1\nkind: service\n", `f:2: there is no kind "service"; did you mean "Service"?`},
	"not a kind":    {"apiVersion: v1\nkind: Service.\n", `f:2: "Service." is not the name of a kind`},
	"kind's case":   {"apiVersion: v1\nKind: Service\n", "f:1: the object lacks"},
	"no name":       {"apiVersion: v1\nkind: Service\nmetadata: {}\n", "f:3: Service \"\": metadata.name: is missing"},
	"wrong type": {
		two + "spec:\n  ports:\n  - port: 1\n  - name: x\n    port: http\n",
		`f:14: Service "b": spec.ports[1].port: must be`,
	},
	"unquoted yes": {
		two + "  labels:\n    a.b/c: yes\n",
		"f:11: Service \"b\": metadata.labels.a.b/c: must be a string",
	},
	"in a List": {
		"apiVersion: v1\nkind: List\nitems:\n- " + serviceJSON("a") + "\n- 3\n",
		"f:5: expected a Kubernetes object",
	},
	"second JSON": {serviceJSON("a") + "\n\n{\"kind\": \"x\"}", "f:3: the object lacks"},
	"Helm value": {
		service("a") + "---\n" + service("{{ .Release.Name }}"),
		"f:9: this looks like an unrendered Helm template",
	},
	"Helm condition": {
		"{{- if .Values.on }}\n" + two + "{{- end }}\n",
		"f:1: this looks like an unrendered Helm template",
	},
	"deep YAML":   {"a: " + strings.Repeat("[", 200) + strings.Repeat("]", 200), "limit of 100 levels"},
	"very deep":   {strings.Repeat(`{"a":`, 50_000), "limit of 100 levels"},
	"deep JSON":   {strings.Repeat(`{"a":`, 101) + "1" + strings.Repeat("}", 101), "limit of 100 levels"},
	"alias cycle": {"a: &a [*a]\n", "limit of"},
	"aliases":     {laughs(), "aliases expand past the limit"},
	"wide aliases": {
		"a: &a " + strings.Repeat("x", 2000) + "\nb: [" + strings.Repeat("*a,", 500) + "]",
		"f:2: YAML aliases expand past the limit",
	},
}

func TestFaultsNameTheLine(t *testing.T) {
	for name, c := range faults {
		if _, err := Parse("f", []byte(c.text)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %s", name, err, c.want)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestReadStopsAtTheSizeLimit(t *testing.T) {
	if _, err := Read("f", io.Reader(endless{}), ""); err == nil || !strings.Contains(err.Error(), "limit of 32 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestLine(t *testing.T) {
	f, err := Parse("f", []byte(strings.ReplaceAll(service("a")+`---
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Service
  metadata:
    name: b
    annotations:
      example: x
      example.com/key: y1
  spec:
    ports:
    - port: 1
    - name: x
      port: 2
`, "\n", "\r\n")))
	if err != nil {
		t.Fatal(err)
	}
	ref := input.Ref{Kind: input.KindService, ID: input.ID{Namespace: "default", Name: "b"}}
	for field, want := range map[string]int{
		"": 9, "spec": 16, "spec.ports[1]": 19, "spec.ports[1].port": 20, "spec.ports[7].port": 17, "spec.missing.x": 16,
		"metadata.annotations.example.com/key": 15, `metadata.annotations["example.com/key"].inner`: 15, "metadata.annotations[example]": 14,
	} {
		if got := f.Line(ref, field); got != want {
			t.Errorf("%q: got line %d, want %d", field, got, want)
		}
	}
	if ref.Name = "c"; f.Line(ref, "spec") != 0 {
		t.Error("an object that is not in the file has a line")
	}
}

func TestList(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a.yaml", "b.JSON", "sub/c.yml", ".hidden.yaml", "..data/d.yaml", "e.yaml~", "notes.txt"} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	if err := errors.Join(
		os.Symlink("..data", filepath.Join(dir, "linked")),
		os.Symlink("..", filepath.Join(dir, "sub/loop")),
	); err != nil {
		t.Fatal(err)
	}
	files, err := List(dir, nil)
	if got := strings.ReplaceAll(
		strings.Join(files, " "),
		dir+"/",
		"",
	); err != nil ||
		got != "a.yaml b.JSON linked/d.yaml sub/c.yml" {
		t.Errorf("got %s, %v", got, err)
	}
}

func FuzzParse(f *testing.F) {
	for _, cases := range []map[string]struct{ text, want string }{forms, faults} {
		for _, c := range cases {
			f.Add([]byte(c.text[:min(len(c.text), 1000)]), "spec.ports[0].port")
		}
	}
	f.Fuzz(func(t *testing.T, data []byte, field string) {
		file, err := Parse("f", bytes.Clone(data))
		if err != nil {
			if e, ok := errors.AsType[*Error](err); !ok || e.File != "f" || e.Line < 1 || e.Cause == "" {
				t.Fatalf("the error does not say where: %#v", err)
			}
			return
		}
		for _, o := range file.Objects {
			if file.Line(o.Metadata().Ref, field) < 1 {
				t.Fatalf("%s has no line", o.Metadata())
			}
		}
	})
}
