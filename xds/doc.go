// Package xds serves encoded resources to Envoy over ADS, in an order that fails no request, and
// records what each proxy has acknowledged. It never looks inside a resource.
//
// # The model
//
// [Server.Apply] replaces some resources of a gateway, marks them dirty for each of its proxies, and
// returns. Each stream has two goroutines. The writer sends the latest version of whatever is dirty,
// with at most one unanswered response per type, so a slow proxy skips versions and delays no other.
// The reader records ACKs, NACKs and subscriptions. [Server.Wait] blocks until the ACKs are in.
//
// Envoy applies what it is sent at once, so the writer delays a resource by three rules:
//
//  1. Make before break: a table or listener is sent only once the proxy has all that it Needs.
//  2. A cluster is removed, or its endpoints emptied, only once no outdated table or listener that
//     the proxy may still use needs it.
//  3. A host moves to another table only once the proxy has that table.
//
// A cluster that has a successor is not removed or emptied at that point. It retires: for some minutes
// it has the successor's addresses, for the requests that Envoy still holds.
//
// State-of-the-world and delta streams share all of this. They differ in their messages, and in what
// a proxy can tell us when it reconnects. One mutex per gateway guards the gateway and its proxies,
// and is never held while sending.
//
// # Words
//
//	gateway   A group of proxies that get the same resources. node.cluster names it.
//	proxy     One Envoy, for the life of one ADS stream. It is lost once that stream has ended.
//	table     A RouteConfiguration (RDS).
//	forwarder A tcp_proxy filter (ECDS), which a listener names. Rules 1 and 2 treat it as a table.
//	scope     A ScopedRouteConfiguration (SRDS). It sends the requests for one host to a table.
//	preload   A scope that matches no request, and only makes Envoy fetch a table ahead of a move.
//	slot      A resource's type and name, with a small id that indexes each proxy's state.
//	entry     One version of a slot's resource, or its absence.
//	batch     The entries that one response changes.
//	ledger    The record of what each proxy holds, lacks and has rejected.
//	retiree   A cluster that has lost its own addresses, and is lent those of its successor.
//	grace     The time for which a lost proxy stays in the ledger (Options.Grace).
//	resuming  A new stream's first phase, in which the proxy lists what it kept from the last.
//
// # The states of a resource for a proxy
//
// States overlap: a proxy may hold one version, with a second in flight and a third dirty. The fields
// are those of subscription, except where proxy is named.
//
//	State       Meaning                               Fields           What moves it on
//	----------  ------------------------------------  ---------------  -----------------------------------------------
//	subscribed  The proxy asks for it by name.        subscribed       A new subscription makes it forced.
//	            Clusters, listeners and scopes                         Unsubscribing ends this, and accepted too.
//	            are wildcard types, and need none.
//
//	dirty       The current entry may differ from     dirty            push puts it in flight, or finds nothing to
//	            the accepted one. Apply sets this.                     send. While a rule delays it, it stays.
//
//	forced      Dirty, and to be sent even if the     forced, dirty    As for dirty.
//	            proxy seems to have it.
//
//	in flight   Sent, and not yet answered.           inFlight,        An ACK makes it accepted. A NACK makes it
//	                                                  batch, nonce     dirty, and uncertain or rejected.
//
//	accepted    The proxy has acknowledged this       accepted         The ACK of another entry replaces it. So do a
//	            entry, or has shown while resuming                     removal and empty endpoints, as soon as they
//	            that it has it.                                        are sent.
//
//	inherited   Accepted on an earlier stream, in a   accepted, with   As for accepted. Until then it counts as no ACK,
//	            version that is old or unknown.       entry.inherited  and if it is a table, rule 2 keeps every cluster.
//
//	uncertain   The proxy may have applied it, as     uncertain        Whatever replaces the accepted entry. A rejected
//	            in a batch that it then rejected.                      batch is sent again in halves.
//
//	rejected    The NACK is known to be for this      rejected         Whatever replaces the accepted entry, or there
//	            entry. It stays dirty, but this                        being nothing left to send.
//	            version is not sent again, unless
//	            it depends on files (secrets.go).
//
//	lingering   A replaced table or listener, which   proxy.lingering  One second passes. Rule 2 then lets its
//	            requests under way may still use.                      clusters go.
//
//	moving      A scope that the proxy may still      proxy.moves      The proxy accepts the current scope, which rule 3
//	            have with another table.                               delays until it has the new table.
//
// One exception: a state-of-the-world proxy that has reconnected must be sent all resources of a
// wildcard type at once, rejected ones too, until it has acknowledged such a set (subscription.setUnknown).
// Its NACK of a set marks as rejected each entry of the batch that it does not already have.
//
// # Where to start
//
// These files follow a change from Apply to its ACK:
//
//  1. resource.go: what goes in.
//  2. gateway.go and slot.go: Apply stores the entries, marks them dirty and wakes the writers.
//  3. proxy.go and subscription.go: the fields of the table above.
//  4. ads.go: a stream, with its writer and its reader.
//  5. push.go: the writer picks a batch and sends it. order.go has rules 1 and 2, and move.go rule 3.
//  6. receive.go: the reader records the ACK or NACK.
//  7. wait.go and ledger.go: Wait sees the ACK, and describes each proxy.
//
// Every change takes that path, and differs only in the rules that it meets:
//
//   - A weight step changes tables. If the proxy lacks the canary's cluster, rule 1 sends the cluster
//     first, Envoy subscribes to its endpoints, and the table follows both ACKs.
//   - A pod's end changes endpoints, which go out at once. If it was the cluster's last pod, rule 2
//     delays them until a second after the proxy has replaced the tables that used the cluster.
//   - An HTTPRoute edit changes tables too. A new host also brings a scope, upon which Envoy subscribes
//     to the host's table. A host that changes tables meets rule 3.
//
// The other files can be read on their own:
//
//   - Setup, and who may connect: server.go, admit.go.
//   - Clusters that retire: retire.go.
//   - Clusters that are renamed while their gateway is withheld: alias.go.
//   - The secrets of clusters, and those that name files: secrets.go.
//   - Reconnects: resume.go, lost.go.
//   - Bounded memory when all proxies connect at once: connection.go, connection_queue.go, resume_budget.go.
//   - The ledger for many Rollouts at once: survey.go, fingerprint.go.
//   - Load reports (LRS): load.go, load_period.go, load_clusters.go, load_count.go, load_hangs.go.
//   - Reports of tries, for the guard (the access log service): tries.go.
//   - The wire format: request.go, response.go, wire.go.
package xds
