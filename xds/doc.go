// Package xds serves encoded resources to Envoy over ADS, in an order that fails no request, and
// keeps a ledger of what each proxy has acknowledged.
//
// A gateway numbers its resources (gateway.go). Apply replaces some and marks their numbers dirty
// for each proxy; it never waits for one. A proxy records what it wants, holds and has rejected
// (proxy.go), and is sent the latest state of whatever is dirty, with at most one unanswered
// response per type (push.go). Two rules give the order:
//
//   - A resource is sent only once the proxy has acknowledged all that it Needs.
//   - A cluster is removed or emptied only once no outdated resource that the proxy may still use
//     needs it.
//
// A host that moves to another table waits until the proxy has that table (move.go).
//
// State-of-the-world and delta streams differ only in how messages are read (request.go) and
// written (response.go). One mutex per gateway guards it and its proxies, and is never held while sending.
package xds
