package main

import (
	"github.com/spf13/cobra"

	"github.com/rollout-xds/rollout-xds/internal/admin"
)

// serverFlags say how to reach the admin API.
type serverFlags struct {
	urls          []string
	tokenFile, ca string
}

func (f *serverFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.urls, "server", []string{"http://127.0.0.1:18080"},
		"`URL` of the admin API, repeatable; every address of its host is asked")
	cmd.Flags().StringVar(&f.tokenFile, "token-file", "", "`file` with the admin API's bearer token")
	cmd.Flags().StringVar(&f.ca, "tls-ca", "", "`file` with the CA of an https --server (default: the system's)")
}

func (f *serverFlags) client() (*admin.Client, error) {
	token, err := admin.LoadToken(f.tokenFile)
	if err != nil {
		return nil, usagef("--token-file: %w", err)
	}
	client, err := admin.NewClient(f.urls, token, f.ca)
	if err != nil {
		return nil, usageError{err}
	}
	return client, nil
}
