package istio

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// entrance is a server that forwards connections, as one VirtualService reaches it.
type entrance struct {
	*virtualHost
	// servers are those of its hosts that admit the VirtualService, and hosts are the VirtualService's own.
	servers []*serverHost
	hosts   []string
}

// bid is a rule's wish for the connections of one TCP port or SNI name.
type bid struct {
	rules readers.RulesID
	field string
	// precision is higher for a narrower entry of sniHosts. Envoy prefers that to any order.
	precision int
	order     mergeOrder
	// position orders the bids of one VirtualService.
	position int
}

// findEntrances adds those of one Gateway that share a host with the VirtualService, and reports whether it has any.
func (job *virtualServiceJob) findEntrances(hosts []string, gateway input.ID) bool {
	type serverKey struct {
		listenerKey
		index int
	}
	byServer := map[serverKey][]*serverHost{}
	for _, s := range job.serversByGateway.Get(gateway) {
		if len(job.rulesFor(s.kind)) > 0 && s.takes(job.vs) {
			key := serverKey{s.listenerKey, s.index}
			byServer[key] = append(byServer[key], s)
		}
	}
	before := len(job.entrances)
	for _, servers := range byServer {
		if !slices.ContainsFunc(servers, func(s *serverHost) bool { return len(job.namesOn(s, hosts)) > 0 }) {
			continue
		}
		s := servers[0]
		at := &virtualHost{hostKey: s.hostKey, writtenPort: s.writtenPort, client: s.workload, firstServer: s}
		at.addServer(s)
		job.entrances = append(job.entrances, entrance{at, servers, hosts})
	}
	return len(job.entrances) > before
}

func (job *virtualServiceJob) rulesFor(kind serverKind) []forwardRule {
	switch kind {
	case tcpServer, terminatingServer:
		return job.vs.tcp
	case passthroughServer:
		return job.vs.tls
	default:
		return nil
	}
}

// namesOn narrows names to a server's host. It leaves out those that belong to a server which is refused, is of
// another kind, checks its clients in another way, or is kept for another namespace.
func (job *virtualServiceJob) namesOn(s *serverHost, names []string) (found []string) {
	differs := func(other *serverHost) bool { return other.kind != s.kind || other.check != s.check }
	admits := func(other *serverHost) bool { return other.takes(job.vs) }
	for _, name := range names {
		common, overlap := readers.IntersectHosts(s.host, name)
		if !overlap {
			continue
		}
		owners := job.narrowestServers(hostKey{s.listenerKey, common})
		if s.kind == tcpServer || (slices.ContainsFunc(owners, admits) && !slices.ContainsFunc(owners, differs)) {
			found = append(found, common)
		}
	}
	return found
}

// bidding holds one VirtualService's best bid for each name, and how to translate the rules that it bids with.
type bidding struct {
	*virtualServiceJob
	best      map[hostKey]bid
	translate map[readers.RulesID]func() readers.Rule
}

// placeForwards bids for each name that the VirtualService's tcp and tls rules ask for.
func (job *virtualServiceJob) placeForwards() {
	vs := job.vs
	if vs.forwardsPastLimit != nil {
		job.inUse.Add(*vs.forwardsPastLimit)
		return
	}
	b := bidding{job, map[hostKey]bid{}, map[readers.RulesID]func() readers.Rule{}}
	for _, e := range job.entrances {
		b.bidAt(e)
	}
	// Past this limit, the Planner would leave the HTTP rules out too.
	if len(b.best) > readers.MaxForwarders {
		cause := fmt.Sprintf("take more SNI names and TCP ports than the limit of %d", readers.MaxForwarders)
		job.inUse.Add(*forwardsLeftOut(vs.Ref, len(vs.tls) > 0, cause))
		return
	}
	used := map[string]bool{}
	for at, best := range b.best {
		if translate := b.translate[best.rules]; translate != nil {
			job.AddRules(best.rules, []readers.Rule{translate()})
			delete(b.translate, best.rules)
		}
		job.forwarded.Add(at, best)
		used[best.field] = true
	}
	job.warnOfUnforwarded("spec.tcp", vs.tcp, used)
	job.warnOfUnforwarded("spec.tls", vs.tls, used)
}

// bidAt offers each match that applies on an entrance. It stops early past the limit.
func (b bidding) bidAt(e entrance) {
	position := 0
	for _, rule := range b.rulesFor(e.firstServer.kind) {
		for _, match := range rule.matches {
			position++
			if !appliesOn(match, e.virtualHost, b.vs.Namespace) || len(b.best) > readers.MaxForwarders {
				continue
			}
			problems := newCollector(b.vs.Ref)
			problems.Add(b.decodedByPart[match.field]...)
			problems.Add(b.decodedByPart[rule.field]...)
			id := readers.RulesID{Source: b.vs.Ref, Variant: fmt.Sprint(e.listenerKey, " ", match.field)}
			b.translate[id] = func() readers.Rule {
				route := b.forwardRoute(problems, rule, e.virtualHost)
				b.inUse.Add(problems.List...)
				return readers.Rule{BaseRoute: route, Forwards: true}
			}
			offer := bid{rules: id, field: rule.field, order: mergeOrderOf(b.vs, e.virtualHost), position: position}
			if e.firstServer.kind != passthroughServer {
				b.offerForServer(e, offer)
				return
			}
			b.offerForNames(e, offer, readSNIHosts(problems, match, e.hosts))
		}
	}
}

// offerForServer asks for all of a server's connections, as the first tcp rule gets them in Istio.
func (b bidding) offerForServer(e entrance, offer bid) {
	if e.firstServer.kind == tcpServer {
		b.offer(hostKey{listenerKey: e.listenerKey}, offer)
		return
	}
	for _, s := range e.servers {
		for _, name := range b.namesOn(s, []string{s.host}) {
			b.offer(hostKey{e.listenerKey, name}, offer)
		}
	}
}

func (b bidding) offerForNames(e entrance, offer bid, names []string) {
	for _, written := range names {
		offer.precision = hostname.Precision(written)
		for _, s := range e.servers {
			for _, name := range b.namesOn(s, []string{written}) {
				b.offer(hostKey{e.listenerKey, name}, offer)
			}
		}
	}
}

func (b bidding) offer(at hostKey, offer bid) {
	if best, found := b.best[at]; !found || offer.compare(best) < 0 {
		b.best[at] = offer
	}
}

func (a bid) compare(b bid) int {
	return cmp.Or(cmp.Compare(b.precision, a.precision), a.order.compare(b.order), cmp.Compare(a.position, b.position))
}

// warnOfUnforwarded is for the rules of a list that are meant for a gateway of ours, and get no connection there.
func (job *virtualServiceJob) warnOfUnforwarded(list string, rules []forwardRule, used map[string]bool) {
	vs := job.vs
	for _, rule := range rules {
		var gateways []string
		for _, match := range rule.matches {
			if len(match.GetGateways()) == 0 {
				gateways = slices.Concat(vs.spec.Gateways, []string{meshName})
				break
			}
			gateways = append(gateways, match.GetGateways()...)
		}
		if job.Mesh.Exists() && isForMesh(vs) && slices.Contains(gateways, meshName) {
			const cause = "the mesh gateway goes by the Host header, so it serves no tcp or tls rule"
			job.inUse.Warn(VirtualServiceNotServed, list, cause, "keep that traffic on Istio, or send it through a Gateway")
		}
		isOurs := func(name string) bool {
			return name != meshName && job.serversByGateway.Has(GatewayID(name, vs.Namespace))
		}
		if !used[rule.field] && slices.ContainsFunc(gateways, isOurs) {
			const cause = "no working server has connections that fit this rule and no earlier one"
			const fix = "check the port and the hosts. A tls rule needs a server in the mode PASSTHROUGH, " +
				"and a tcp rule one for TCP, or for TLS in another mode"
			job.inUse.Warn(UnreachableIstioRule, rule.field, cause, fix)
		}
	}
}

// forwardName is the stage that gives a TCP port or an SNI name to the first of its bids.
func (r *reader) forwardName(at hostKey) {
	bids := r.forwarded.Get(at)
	if len(bids) == 0 {
		return
	}
	first := slices.MinFunc(bids, bid.compare)
	r.Forward(readers.ListenerID{Gateway: at.gateway, Port: at.port}, at.host, first.rules)
	what := fmt.Sprint("port ", at.port-r.PortOffset)
	if at.host != "" {
		what = at.host + " on " + what
	}
	for _, other := range bids {
		if other != first && other.precision == first.precision {
			cause := fmt.Sprintf("%s of %s takes every connection to %s", first.field, first.rules.Source, what)
			const fix = "give each rule a server or a name of its own"
			r.Report(newCollector(other.rules.Source).New(input.Warning, UnreachableIstioRule, other.field, cause, fix))
		}
	}
}
