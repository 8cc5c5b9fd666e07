package inspect

import (
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/internal/settings"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/watch"
)

const settingsField = "data.settings.yaml"

// chartConfig is the ConfigMap in which our Helm chart keeps the server's settings.
type chartConfig struct {
	*manifest.Entry
	// text is the settings file in it.
	text string
}

// chartConfigs finds one for each release of the chart among the manifests. Only the first is used.
func (in *Input) chartConfigs() []chartConfig {
	var found []chartConfig
	for _, e := range in.sortedOthers() {
		if e.Group != "" || e.Kind != "ConfigMap" {
			continue
		}
		var configMap struct {
			Metadata struct {
				Labels map[string]string `json:"labels"`
			} `json:"metadata"`
			Data map[string]string `json:"data"`
		}
		_ = manifest.Decode(e, &configMap) // A value of the wrong type is not the settings.
		text, ok := configMap.Data["settings.yaml"]
		if ok && configMap.Metadata.Labels["app.kubernetes.io/name"] == "rollout-xds" {
			found = append(found, chartConfig{e, text})
		}
	}
	return found
}

// chartSettings parses the settings of a rendered chart, if there is one.
func (in *Input) chartSettings(builtIn settings.BuiltIn) (*settings.File, []input.Problem) {
	configs := in.chartConfigs()
	if len(configs) == 0 {
		return nil, nil
	}
	used := configs[0]
	in.settingsChart = used.File
	lineOf := func(n int) int { return used.TextLine(settingsField, n) }
	file, problems := settings.Parse(used.File, used.text, lineOf, builtIn)
	for _, other := range configs[1:] {
		problems = append(problems, warningAt(other.Entry, watch.DuplicateObject, settingsField,
			"these settings are not read, as those of "+used.String()+" are",
			"check one release at a time"))
	}
	return file, problems
}

// ServerArgs are the arguments of serve in a rendered chart. They name the gateways that its settings are for.
func (in *Input) ServerArgs() []string {
	configs := in.chartConfigs()
	if len(configs) == 0 {
		return nil
	}
	server := in.written[input.Ref{Kind: input.KindDeployment, ID: configs[0].ID}]
	if server == nil {
		return nil
	}
	for _, c := range containersOf(server) {
		if i := slices.Index(c.Args, "serve"); i >= 0 {
			return c.Args[i+1:]
		}
	}
	return nil
}
