package input

import (
	"cmp"
	"unique"
)

// ConfigMap holds a bundle of CAs; any other data is dropped.
type ConfigMap struct {
	Meta
	// CA is shared, as a cluster may have the same large bundle in every namespace.
	CA unique.Handle[string]
	// HasCRL says that a list of revoked certificates comes with the CA.
	HasCRL bool
}

type wireConfigMap struct {
	wireHead
	Data struct {
		CA  string `json:"ca.crt"`
		CRL string `json:"ca.crl"`
	} `json:"data"`
	BinaryData struct {
		CA []byte `json:"ca.crt"`
	} `json:"binaryData"`
}

func slimConfigMap(m Meta, in *wireConfigMap) (Object, error) {
	ca := cmp.Or(in.Data.CA, string(in.BinaryData.CA))
	if ca == "" {
		return nil, nil
	}
	m.Labels = nil
	return &ConfigMap{Meta: m, CA: unique.Make(ca), HasCRL: in.Data.CRL != ""}, nil
}
