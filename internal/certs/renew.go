package certs

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"
)

// The names of files, and of a Secret's keys. Those of a key pair are also cert-manager's.
const (
	caCert    = "ca.crt"
	caKey     = "ca.key"
	tlsCert   = "tls.crt"
	tlsKey    = "tls.key"
	tokenFile = "token"
)

// owner says whose files a folder or a Secret holds.
type owner struct {
	role    string
	gateway string
}

const (
	roleCA      = "ca"
	roleServer  = "server"
	roleGateway = "gateway"
	roleAdmin   = "admin"
)

type contents map[string][]byte

// Store is a Folder or Secrets.
type Store interface {
	// load returns nothing, and no error, for what does not exist yet.
	load(context.Context, owner) (contents, error)
	// save returns the places that it wrote.
	save(context.Context, owner, contents) ([]string, error)
}

// Request lists the certificates that are wanted.
type Request struct {
	Hosts    []string
	Gateways []string
	Life     time.Duration
}

// Renew issues new certificates, and keeps the CA and the admin token if the store has them.
// It returns the places that it wrote, also with an error.
func Renew(ctx context.Context, store Store, request Request) (written []string, err error) {
	save := func(o owner, c contents) {
		if err == nil {
			var places []string
			places, err = store.save(ctx, o, c)
			written = append(written, places...)
		}
	}
	old, err := store.load(ctx, owner{role: roleCA})
	if err != nil {
		return nil, err
	}
	admin, err := store.load(ctx, owner{role: roleAdmin})
	if err != nil {
		return nil, err
	}
	ca := Pair{old[caCert], old[caKey]}
	switch {
	case ca.Cert == nil && ca.Key == nil:
		ca, err = NewAuthority()
		save(owner{role: roleCA}, contents{caCert: ca.Cert, caKey: ca.Key})
	case ca.Cert == nil || ca.Key == nil:
		err = fmt.Errorf("the CA has only one of %s and %s; restore the other, or remove this one to start anew", caCert, caKey)
	}
	until := time.Now().Add(request.Life)
	var pair Pair
	if err == nil {
		pair, err = IssueServer(ca, request.Hosts, until)
		save(owner{role: roleServer}, contents{caCert: ca.Cert, tlsCert: pair.Cert, tlsKey: pair.Key})
	}
	for _, gateway := range request.Gateways {
		if err == nil {
			pair, err = IssueGateway(ca, gateway, until)
			save(owner{roleGateway, gateway}, contents{caCert: ca.Cert, tlsCert: pair.Cert, tlsKey: pair.Key})
		}
	}
	token := admin[tokenFile]
	if len(token) == 0 {
		token = []byte(rand.Text())
	}
	save(owner{role: roleAdmin}, contents{caCert: ca.Cert, tokenFile: token})
	return written, err
}
