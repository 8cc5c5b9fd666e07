package certs

import (
	"context"
	"crypto/rand"
	"errors"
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

// contents is what a folder or a Secret holds, by the name of the file or key.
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
// It goes on past a gateway that fails. It returns the places that it wrote, also with an error.
func Renew(ctx context.Context, store Store, request Request) (written []string, err error) {
	r := renewal{store: store}
	err = r.run(ctx, request)
	return r.written, err
}

// renewal is one run of Renew.
type renewal struct {
	store   Store
	written []string
}

func (r *renewal) run(ctx context.Context, request Request) error {
	storedCA, err := r.store.load(ctx, owner{role: roleCA})
	if err != nil {
		return err
	}
	ca, err := r.ensureAuthority(ctx, Pair{Cert: storedCA[caCert], Key: storedCA[caKey]})
	if err != nil {
		return err
	}

	until := time.Now().Add(request.Life)
	pair, err := IssueServer(ca, request.Hosts, until)
	if err != nil {
		return err
	}
	// If the CA is new, the gateways must not move to it without the server.
	if err := r.save(ctx, owner{role: roleServer}, tlsContents(ca, pair)); err != nil {
		return err
	}
	var failed []error
	for _, gateway := range request.Gateways {
		if err := r.renewGateway(ctx, ca, gateway, until); err != nil {
			failed = append(failed, fmt.Errorf("gateway %s is not renewed: %w", gateway, err))
		}
	}
	failed = append(failed, r.ensureToken(ctx, ca))
	return errors.Join(failed...)
}

func (r *renewal) renewGateway(ctx context.Context, ca Pair, gateway string, until time.Time) error {
	pair, err := IssueGateway(ca, gateway, until)
	if err != nil {
		return err
	}
	return r.save(ctx, owner{role: roleGateway, gateway: gateway}, tlsContents(ca, pair))
}

// ensureToken saves the stored token, or else a new one, beside the CA's certificate.
func (r *renewal) ensureToken(ctx context.Context, ca Pair) error {
	stored, err := r.store.load(ctx, owner{role: roleAdmin})
	if err != nil {
		return err
	}
	token := stored[tokenFile]
	if len(token) == 0 {
		token = []byte(rand.Text())
	}
	return r.save(ctx, owner{role: roleAdmin}, contents{caCert: ca.Cert, tokenFile: token})
}

// ensureAuthority returns the stored CA. If there is none, it makes and saves one.
func (r *renewal) ensureAuthority(ctx context.Context, stored Pair) (Pair, error) {
	if stored.Cert != nil && stored.Key != nil {
		return stored, nil
	}
	if stored.Cert != nil || stored.Key != nil {
		return Pair{}, fmt.Errorf(
			"the CA has only one of %s and %s; restore the other, or remove this one to start anew", caCert, caKey)
	}
	ca, err := NewAuthority()
	if err != nil {
		return Pair{}, err
	}
	return ca, r.save(ctx, owner{role: roleCA}, contents{caCert: ca.Cert, caKey: ca.Key})
}

func (r *renewal) save(ctx context.Context, o owner, c contents) error {
	places, err := r.store.save(ctx, o, c)
	r.written = append(r.written, places...)
	return err
}

func tlsContents(ca, pair Pair) contents {
	return contents{caCert: ca.Cert, tlsCert: pair.Cert, tlsKey: pair.Key}
}
