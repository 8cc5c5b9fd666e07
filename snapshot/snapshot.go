package snapshot

import (
	"errors"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

// Reserved starts the name of every filter and helper cluster of ours. An operator's may not.
const Reserved = "rollout-xds"

// Resources encodes a Plan, or a part of one. What cannot be encoded is left out, and the error
// names each such resource.
func Resources(plan traffic.Plan, s Settings) ([]xds.Resource, error) {
	plan = withTwins(plan)
	var all collector
	for _, c := range plan.Certificates {
		all.add(secret(certificate(c)))
	}
	for _, c := range plan.Credentials {
		all.add(secret(credential(c)))
	}
	policies := map[traffic.Cluster]traffic.ClusterPolicy{}
	for _, e := range plan.Endpoints {
		if e.Policy != nil {
			policies[e.Cluster] = *e.Policy
		}
	}
	for _, c := range plan.Clusters {
		all.add(cluster(c, policies[c]))
	}
	for _, e := range plan.Endpoints {
		all.add(endpoints(e))
	}
	for _, l := range plan.Listeners {
		all.add(listener(l, s))
	}
	for _, sc := range plan.Scopes {
		all.add(scope(sc))
	}
	for _, t := range plan.Tables {
		all.add(table(t, s))
	}
	for _, f := range plan.Forwarders {
		all.add(forwarder(f, s))
	}
	return all.resources, all.err
}

// Keys names what Resources would return.
func Keys(plan traffic.Plan) []xds.Key {
	plan = withTwins(plan)
	var keys []xds.Key
	for _, c := range plan.Certificates {
		keys = append(keys, xds.Key{Type: xds.Secret, Name: c.Secret.String()})
	}
	for _, c := range plan.Credentials {
		keys = append(keys, xds.Key{Type: xds.Secret, Name: credentialName(c.Name)})
	}
	for _, c := range plan.Clusters {
		keys = append(keys, xds.Key{Type: xds.Cluster, Name: string(c)})
	}
	for _, e := range plan.Endpoints {
		keys = append(keys, xds.Key{Type: xds.Endpoints, Name: string(e.Cluster)})
	}
	for _, l := range plan.Listeners {
		keys = append(keys, xds.Key{Type: xds.Listener, Name: listenerName(l.Port)})
	}
	for _, s := range plan.Scopes {
		keys = append(keys, xds.Key{Type: xds.Scope, Name: scopeName(s.Port, s.Host)})
	}
	for _, t := range plan.Tables {
		keys = append(keys, xds.Key{Type: xds.Table, Name: t.Name})
	}
	for _, f := range plan.Forwarders {
		keys = append(keys, xds.Key{Type: xds.Forwarder, Name: f.Filter()})
	}
	return keys
}

// Extra encodes what comes from the settings alone: the operator's own clusters, and the secrets of an Istio identity.
func Extra(s Settings) ([]xds.Resource, error) {
	var all collector
	for _, c := range s.Clusters {
		all.add(new(builder).finish(xds.Cluster, c.GetName(), c))
	}
	if s.IstioCertificates != "" {
		for _, identity := range istioSecrets(s.IstioCertificates) {
			all.add(secret(identity))
		}
	}
	return all.resources, all.err
}

// collector gathers the resources that could be encoded, and the errors of the others.
type collector struct {
	resources []xds.Resource
	err       error
}

func (c *collector) add(r xds.Resource, err error) {
	if err != nil {
		c.err = errors.Join(c.err, err)
		return
	}
	c.resources = append(c.resources, r)
}
