package lab

import (
	"encoding/json"
	"strings"
)

// Table returns the host's route table as Envoy holds it right now, in JSON. It is empty if there is none.
func (e *Envoy) Table(t T, host string) string {
	t.Helper()
	var dump struct {
		Configs []struct {
			Table json.RawMessage `json:"route_config"`
		}
	}
	must(t, json.Unmarshal([]byte(e.Get(t, "/config_dump?resource=dynamic_route_configs")), &dump))
	for _, config := range dump.Configs {
		var table map[string]any
		must(t, json.Unmarshal(config.Table, &table))
		if name, _ := table["name"].(string); strings.HasSuffix(name, "/"+host) {
			// Envoy prints maps in no fixed order.
			sorted, err := json.Marshal(table)
			must(t, err)
			return string(sorted)
		}
	}
	return ""
}

// Percent is a revision's share of the host's last route that has a split, as Envoy holds it right now.
func (e *Envoy) Percent(t T, host, hash string) int {
	t.Helper()
	return e.Share(t, host, hash).Percent
}

// Share is what one route table gives a revision.
type Share struct {
	// Percent is of the last route that has a split.
	Percent int
	// Header says that a route which matches a header leads to the revision alone.
	Header bool
}

// Share reads a revision's share from the host's table, as Envoy holds it right now.
func (e *Envoy) Share(t T, host, hash string) (share Share) {
	t.Helper()
	var table struct {
		Hosts []struct {
			Routes []struct {
				Match struct{ Headers []any }
				Route struct {
					Cluster string
					Split   struct {
						Clusters []struct {
							Name   string
							Weight int64
						}
					} `json:"weighted_clusters"`
				}
			}
		} `json:"virtual_hosts"`
	}
	if text := e.Table(t, host); text != "" {
		must(t, json.Unmarshal([]byte(text), &table))
	}
	mark := "/" + hash + "/"
	for _, host := range table.Hosts {
		for _, route := range host.Routes {
			var own, sum int64
			for _, cluster := range route.Route.Split.Clusters {
				sum += cluster.Weight
				if strings.Contains(cluster.Name, mark) {
					own += cluster.Weight
				}
			}
			if sum > 0 {
				share.Percent = int((100*own + sum/2) / sum)
			}
			alone := strings.Contains(route.Route.Cluster, mark) || (own > 0 && own == sum)
			if alone && len(route.Match.Headers) > 0 {
				share.Header = true
			}
		}
	}
	return share
}
