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
func (e *Envoy) Percent(t T, host, hash string) (percent int) {
	t.Helper()
	var table struct {
		Hosts []struct {
			Routes []struct {
				Route struct {
					Split struct {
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
	for _, host := range table.Hosts {
		for _, route := range host.Routes {
			var own, sum int64
			for _, cluster := range route.Route.Split.Clusters {
				if sum += cluster.Weight; strings.Contains(cluster.Name, "/"+hash+"/") {
					own += cluster.Weight
				}
			}
			if sum > 0 {
				percent = int((100*own + sum/2) / sum)
			}
		}
	}
	return percent
}
