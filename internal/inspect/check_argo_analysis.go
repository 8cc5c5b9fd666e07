package inspect

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

const (
	kindAnalysisTemplate        input.Kind = "AnalysisTemplate"
	kindClusterAnalysisTemplate input.Kind = "ClusterAnalysisTemplate"
)

// analysis is an analysis in a Rollout, or the spec of a template, which has metrics too.
type analysis struct {
	Templates []struct {
		Name         string `json:"templateName"`
		ClusterScope bool   `json:"clusterScope"`
	} `json:"templates"`
	Args                 []argument        `json:"args"`
	Metrics              []json.RawMessage `json:"metrics"`
	DryRun               []metricName      `json:"dryRun"`
	MeasurementRetention []metricName      `json:"measurementRetention"`
}

type argument struct {
	Name      string  `json:"name"`
	Value     *string `json:"value"`
	ValueFrom *struct {
		FieldRef struct {
			FieldPath string `json:"fieldPath"`
		} `json:"fieldRef"`
	} `json:"valueFrom"`
}

func (arg argument) hasValue() bool { return arg.Value != nil || arg.ValueFrom != nil }

type metricName struct {
	Name string `json:"metricName"`
}

type metric struct {
	Name     string            `json:"name"`
	Interval string            `json:"interval"`
	Count    input.IntOrString `json:"count"`
}

func readMetric(text json.RawMessage) metric {
	var m metric
	_ = json.Unmarshal(text, &m) // The API server refuses a template with a wrong type.
	return m
}

// analysisTemplate is an AnalysisTemplate or a ClusterAnalysisTemplate.
type analysisTemplate struct {
	input.Ref
	analysis
}

// checkAnalyses checks each analysis of the Rollout, together with the templates that it names.
func (a *argoChecker) checkAnalyses() {
	strategy := a.extra.Strategy
	a.checkInlineAnalysis(blueGreenField+".prePromotionAnalysis", strategy.BlueGreen.PrePromotionAnalysis)
	a.checkInlineAnalysis(blueGreenField+".postPromotionAnalysis", strategy.BlueGreen.PostPromotionAnalysis)
	a.checkBackgroundAnalysis(canaryField+".analysis", strategy.Canary.Analysis)
	for i, step := range strategy.Canary.Steps {
		field := jsonfield.Index(stepsField, i)
		if step.Analysis != nil {
			a.checkInlineAnalysis(field+".analysis", step.Analysis)
			a.checkFieldRefs(field+".analysis", step.Analysis.Args)
		}
		for j, use := range step.Experiment.Analyses {
			a.checkFieldRefs(jsonfield.Index(field+".experiment.analyses", j), use.Args)
		}
	}
}

// checkInlineAnalysis is for an analysis that the update waits for, and that must therefore end.
func (a *argoChecker) checkInlineAnalysis(field string, use *analysis) {
	if use == nil {
		return
	}
	templates := a.collectTemplates(field+".templates", *use, nil)
	merged := mergeTemplates(templates)
	for _, template := range templates {
		a.needArgValues(field+".args", template, use.Args, merged.Args)
		a.checkMetrics(field+".templates", template)
	}
	merged.DryRun = append(merged.DryRun, use.DryRun...)
	merged.MeasurementRetention = append(merged.MeasurementRetention, use.MeasurementRetention...)
	a.checkConflicts(field+".templates", merged)
}

// checkBackgroundAnalysis is for the analysis that runs beside the steps.
func (a *argoChecker) checkBackgroundAnalysis(field string, use *analysis) {
	if use == nil {
		return
	}
	templates := a.collectTemplates(field+".templates", *use, nil)
	for _, template := range templates {
		// Here Argo does not let one template's value stand in for another's.
		a.needArgValues(field+".args", template, use.Args, template.Args)
	}
	a.checkConflicts(field+".templates", mergeTemplates(templates))
}

// collectTemplates appends to found the templates that an analysis names, and those that they name in turn.
func (a *argoChecker) collectTemplates(field string, use analysis, found []analysisTemplate) []analysisTemplate {
	for _, named := range use.Templates {
		ref := refTo(kindAnalysisTemplate, a.rollout.Namespace, named.Name)
		if named.ClusterScope {
			ref = refTo(kindClusterAnalysisTemplate, "", named.Name)
		}
		if named.Name == guardTemplate {
			a.needGuard(field)
		}
		e := a.findTemplate(ref)
		if e == nil {
			a.warnOfMissingTemplate(field, ref)
			continue
		}
		if slices.ContainsFunc(found, func(t analysisTemplate) bool { return t.Ref == ref }) {
			continue
		}
		spec := specOf[analysis](e)
		found = append(found, analysisTemplate{ref, spec})
		found = a.collectTemplates(field, spec, found)
	}
	return found
}

// guardTemplate is the name of the template in deploy/monitoring/analysis-guard.yaml.
const guardTemplate = "rollout-xds-guard"

func (a *argoChecker) needGuard(field string) {
	if state := a.sim.State(a.rollout.ID); state != nil && state.Guard != nil {
		return
	}
	a.problems = appendNew(a.problems, newError(a.rollout.Ref, NoGuard, field,
		"the template "+guardTemplate+" waits for the guard's verdict, and the Rollout's config has no guard",
		"add guard: {} to the config"))
}

func (a *argoChecker) findTemplate(ref input.Ref) *manifest.Entry {
	if ref.Kind == kindAnalysisTemplate {
		return a.findOther(ref, "argoproj.io")
	}
	// Each Entry has a namespace, which means nothing for a cluster-scoped kind.
	for _, e := range a.others {
		if e.Kind == ref.Kind && e.Name == ref.Name {
			return e
		}
	}
	return nil
}

// warnOfMissingTemplate only warns, as a template is often shared, and kept apart from the Rollouts that use it.
func (a *argoChecker) warnOfMissingTemplate(field string, template input.Ref) {
	if !a.isOurs(a.rollout) {
		return
	}
	a.problems = appendNew(a.problems, warningAt(a.written[a.rollout.Ref], AnalysisTemplateNotFound, field,
		template.String()+" is not among the manifests, and without it Argo refuses the Rollout",
		"pass its file too, or --ignore "+string(AnalysisTemplateNotFound)+" if it is kept elsewhere"))
}

func mergeTemplates(templates []analysisTemplate) analysis {
	var merged analysis
	for _, t := range templates {
		merged.Args = append(merged.Args, t.Args...)
		merged.Metrics = append(merged.Metrics, t.Metrics...)
		merged.DryRun = append(merged.DryRun, t.DryRun...)
		merged.MeasurementRetention = append(merged.MeasurementRetention, t.MeasurementRetention...)
	}
	return merged
}

// needArgValues asks that each argument of a template is given by the Rollout, or has a value among the defaults.
func (a *argoChecker) needArgValues(field string, template analysisTemplate, given, defaults []argument) {
	for _, arg := range template.Args {
		isGiven := slices.ContainsFunc(given, func(g argument) bool { return g.Name == arg.Name })
		hasDefault := slices.ContainsFunc(defaults, func(d argument) bool { return d.Name == arg.Name && d.hasValue() })
		if !isGiven && !hasDefault {
			a.refuse(field, fmt.Sprintf("the argument %q of %s has no value", arg.Name, template.Ref), "give it here")
		}
	}
}

var placeholder = regexp.MustCompile(`\{\{(.*?)\}\}`)

// checkMetrics asks that each metric of a template uses only the template's arguments, and that it ends.
func (a *argoChecker) checkMetrics(field string, template analysisTemplate) {
	resolve := func(text string) string { return a.resolvePlaceholder(field, template, text) }
	for _, text := range template.Metrics {
		for _, used := range placeholder.FindAllString(string(text), -1) {
			resolve(used) // It refuses an unknown argument.
		}
		m := readMetric(text)
		count, _ := strconv.Atoi(placeholder.ReplaceAllStringFunc(string(m.Count), resolve))
		if count != 0 {
			continue
		}
		if interval := placeholder.ReplaceAllStringFunc(m.Interval, resolve); interval != "" {
			cause := fmt.Sprintf("the metric %q of %s has an interval and no count, and would never end",
				m.Name, template.Ref)
			a.refuse(field, cause, "give it a count")
		}
	}
}

// resolvePlaceholder gives the value for a text such as {{args.name}}, or else the text itself.
// When Argo validates, it uses only the template's own values.
func (a *argoChecker) resolvePlaceholder(field string, template analysisTemplate, text string) string {
	name := strings.TrimSpace(strings.Trim(text, "{}"))
	for _, arg := range template.Args {
		if "args."+arg.Name == name {
			return ptr.Deref(arg.Value, text)
		}
	}
	cause := fmt.Sprintf("%s uses %s, which is none of its arguments", template.Ref, text)
	a.refuse(field, cause, "add it to the template's args")
	return text
}

// checkConflicts finds what merged templates say twice.
func (a *argoChecker) checkConflicts(field string, merged analysis) {
	var metrics []metricName
	for _, text := range merged.Metrics {
		metrics = append(metrics, metricName{readMetric(text).Name})
	}
	a.needDistinct(field, "metrics", metrics)
	a.needDistinct(field, "dryRun", merged.DryRun)
	a.needDistinct(field, "measurementRetention", merged.MeasurementRetention)
	values := map[string]string{}
	for _, arg := range merged.Args {
		if arg.Value == nil {
			continue
		}
		if earlier, ok := values[arg.Name]; ok && earlier != *arg.Value {
			a.refuse(field, fmt.Sprintf("the templates give the argument %q different values", arg.Name), "keep one")
		}
		values[arg.Name] = *arg.Value
	}
}

func (a *argoChecker) needDistinct(field, list string, names []metricName) {
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			a.refuse(field, fmt.Sprintf("%q is under %s twice", name.Name, list), "keep one")
		}
	}
}

var metadataPath = regexp.MustCompile(`^metadata\.(name|namespace|uid|(labels|annotations)(\['[-\w./]+'\])?)$`)

// checkFieldRefs checks the arguments that take their value from the Rollout's metadata.
func (a *argoChecker) checkFieldRefs(field string, args []argument) {
	for i, arg := range args {
		if arg.ValueFrom == nil {
			continue
		}
		path := arg.ValueFrom.FieldRef.FieldPath
		if strings.HasPrefix(path, "metadata") && !metadataPath.MatchString(path) {
			a.refuse(jsonfield.Index(field+".args", i),
				fmt.Sprintf("%q is not a part of the metadata that can be read", path),
				"use metadata.name, .namespace, .uid, .labels['KEY'] or .annotations['KEY']")
		}
	}
}
