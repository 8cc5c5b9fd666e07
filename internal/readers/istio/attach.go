package istio

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/mesh"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/spelling"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// virtualHost is a host, on a port of a gateway, where a VirtualService is served.
type virtualHost struct {
	hostKey
	// gateways are the Gateways that lead there. The mesh has none.
	gateways []input.ID
	// writtenPort is the port that the client asked for, as Istio's objects have it.
	writtenPort uint32
	// client is who calls the backends, which decides the DestinationRules that apply.
	client *Workload
	// firstServer is the earliest of the servers that lead there. It is nil for the mesh.
	firstServer *serverHost
}

func (at *virtualHost) onMesh() bool { return at.firstServer == nil }

// scheme is that of the requests, as Istio infers it.
func (at *virtualHost) scheme() string {
	if !at.onMesh() && at.firstServer.hasTLS {
		return "https"
	}
	return "http"
}

// variant is the same for virtual hosts on which the rules read alike.
func (at *virtualHost) variant() string {
	return fmt.Sprint(at.gateway, " ", at.scheme(), " ", at.writtenPort, " ", at.gateways)
}

// serverAnswer is a VirtualService's host on a server that refuses or redirects.
type serverAnswer struct {
	server *serverHost
	at     hostKey
}

// findVirtualHosts finds where the VirtualService is served. It also sets ours, namesMissingGateway and answers.
func (job *virtualServiceJob) findVirtualHosts() []*virtualHost {
	hosts := job.validHosts()
	onMesh := job.attachToMesh(hosts)
	onGateways := job.attachToGateways(hosts)
	return slices.AppendSeq(onMesh, maps.Values(onGateways))
}

func (job *virtualServiceJob) validHosts() (hosts []string) {
	for i, written := range job.vs.spec.Hosts {
		host := fullHost(written, job.vs.Namespace)
		if checkHost(job.inUse, jsonfield.Index("spec.hosts", i), host) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

func (job *virtualServiceJob) attachToGateways(hosts []string) map[hostKey]*virtualHost {
	found := map[hostKey]*virtualHost{}
	attached := map[input.ID]bool{}
	for i, name := range job.vs.spec.Gateways {
		if name == meshName {
			continue
		}
		id := GatewayID(name, job.vs.Namespace)
		field := jsonfield.Index("spec.gateways", i)
		if job.Document(input.Ref{Kind: input.KindIstioGateway, ID: id}) == nil {
			job.namesMissingGateway = true
			cause := fmt.Sprintf("there is no Istio Gateway %s", id)
			job.inUse.Warn(VirtualServiceNotServed, field, cause, job.suggestGateway(id))
		}
		if !job.serversByGateway.Has(id) {
			continue
		}
		job.ours = true
		if _, tried := attached[id]; !tried {
			forRequests := job.attach(found, hosts, id)
			forConnections := job.findEntrances(hosts, id)
			attached[id] = forRequests || forConnections
		}
		if !attached[id] {
			cause := fmt.Sprintf("no working server of Gateway %s takes these hosts from this namespace", id)
			const fix = "check the hosts of both, and that exportTo has the gateway's namespace"
			job.inUse.Warn(VirtualServiceNotServed, field, cause, fix)
		}
	}
	return found
}

func (r *reader) suggestGateway(missing input.ID) string {
	var names []string
	for _, id := range r.Names(input.KindIstioGateway, "") {
		names = append(names, id.String())
	}
	return spelling.DidYouMean(missing.String(), names, "create it")
}

// attach adds to found the virtual hosts that one Gateway's servers give, and reports whether there were any.
func (job *virtualServiceJob) attach(found map[hostKey]*virtualHost, hosts []string, gateway input.ID) bool {
	attached := false
	for _, s := range job.serversByGateway.Get(gateway) {
		if !s.servesHTTP || !s.takes(job.vs) {
			continue
		}
		for _, host := range hosts {
			common, overlap := readers.IntersectHosts(s.host, host)
			if !overlap {
				continue
			}
			job.hostCount++
			if job.hostCount > maxVirtualHosts {
				return true // limitVirtualHosts reports this.
			}
			key := hostKey{s.listenerKey, common}
			if s.refusal != nil || s.redirect != nil {
				job.answers = append(job.answers, serverAnswer{s, key})
			}
			if s.refusal != nil || (s.hasTLS && job.checkAt(key) != s.check) {
				continue
			}
			attached = true
			if found[key] == nil {
				found[key] = &virtualHost{hostKey: key, writtenPort: s.writtenPort, client: s.workload, firstServer: s}
			}
			found[key].addServer(s)
		}
	}
	return attached
}

// takes reports whether a VirtualService may attach to the server, whatever its hosts are.
func (s *serverHost) takes(vs *virtualServiceDoc) bool {
	admitted := s.admitsAll() || s.admits == vs.Namespace
	return admitted && exported(vs.spec.ExportTo, vs.Namespace, s.workload.Namespace)
}

func (at *virtualHost) addServer(s *serverHost) {
	if !slices.Contains(at.gateways, s.declaredBy) {
		at.gateways = append(at.gateways, s.declaredBy)
	}
	if s.index < at.firstServer.index {
		at.firstServer = s
	}
}

func (job *virtualServiceJob) attachToMesh(hosts []string) []*virtualHost {
	vs := job.vs
	if !job.Mesh.Exists() || !isForMesh(vs) {
		return nil
	}
	job.ours = true
	if !ExportedToAll(vs.spec.ExportTo) {
		const cause = "the mesh gateway serves every namespace, and this is not exported to all"
		job.inUse.Warn(VirtualServiceNotServed, "spec.exportTo", cause, `add "*"`)
		return nil
	}
	return job.meshVirtualHosts(hosts)
}

func isForMesh(vs *virtualServiceDoc) bool {
	if len(vs.spec.Gateways) == 0 {
		// No gateways means the mesh, unless the list is empty because it did not decode.
		return !vs.problems.Failed("spec.gateways")
	}
	return slices.Contains(vs.spec.Gateways, meshName)
}

// meshVirtualHosts serves each host under all of its names. Where a Service has several ports, the
// port in the Host header picks one. Without it, the port is 80 or else the Service's first.
func (job *virtualServiceJob) meshVirtualHosts(hosts []string) (found []*virtualHost) {
	client := &Workload{ID: input.ID{Namespace: job.vs.Namespace}}
	seen := map[hostKey]bool{}
	add := func(host string, port int32) {
		for _, l := range job.Mesh.Listeners {
			key := hostKey{listenerKey{job.Mesh.Name, l.Port}, host}
			if seen[key] || job.hostCount > maxVirtualHosts {
				continue
			}
			seen[key] = true
			job.hostCount++
			found = append(found, &virtualHost{hostKey: key, writtenPort: uint32(port), client: client})
		}
	}
	for _, host := range hosts {
		names := []string{host}
		var ports []input.ServicePort
		if id, ok := serviceID(host); ok && strings.HasSuffix(host, mesh.FullSuffix) && id.Name != "*" {
			names = job.Mesh.Names(id)
			if service := job.Service(id); service != nil {
				ports = service.Ports
			}
		}
		defaultPort := mesh.DefaultPort(ports)
		for _, name := range names {
			if len(ports) > 1 {
				for _, port := range ports {
					add(name+":"+strconv.Itoa(int(port.Number)), port.Number)
				}
			}
			add(name, defaultPort)
		}
	}
	return found
}
