package input

import (
	"fmt"
	"reflect"
	"testing"
)

func TestWhatIsKeptOfASecret(t *testing.T) {
	for data, want := range map[string]*Secret{
		`"data": {"key": "<your key>"}`:                              nil,
		`"stringData": {"key": 123, "cacert": {}, "crl": true}`:      nil,
		`"data": {"tls.crt": "YQ==", "ca.crt": "<fill in>"}`:         {Chain: []byte("a"), Key: []byte{}},
		`"data": {"cert": "YQ==", "key": "Yg==", "cacert": "Yw=="}`:  {Chain: []byte("a"), Key: []byte("b"), CA: []byte("c")},
		`"stringData": {"tls.crt": "\ufeffa", "tls.key": "\ufeffb"}`: {Chain: []byte("a"), Key: []byte("b")},
	} {
		object, err := Decode(KindSecret, fmt.Appendf(nil, `{"metadata": {"name": "s"}, %s}`, data))
		got, _ := object.(*Secret)
		if got != nil {
			got.Meta = Meta{}
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", data, got, err)
		}
	}
}
