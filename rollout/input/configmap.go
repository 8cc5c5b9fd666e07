package input

// ConfigMap holds a bundle of CAs; any other data is dropped.
type ConfigMap struct {
	Meta
	CA []byte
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
	ca := in.BinaryData.CA
	if in.Data.CA != "" {
		ca = []byte(in.Data.CA)
	}
	if len(ca) == 0 {
		return nil, nil
	}
	return &ConfigMap{Meta: m, CA: ca, HasCRL: in.Data.CRL != ""}, nil
}
