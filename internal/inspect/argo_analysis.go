package inspect

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/rollout"
)

const (
	kindTemplate        rollout.Kind = "AnalysisTemplate"
	kindClusterTemplate rollout.Kind = "ClusterAnalysisTemplate"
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
	Name     string              `json:"name"`
	Interval string              `json:"interval"`
	Count    rollout.IntOrString `json:"count"`
}

type analysisTemplate struct {
	rollout.Ref
	analysis
}

func (a *refusals) analyses() {
	s := a.extra.Strategy
	a.analysis(blueGreenField+".prePromotionAnalysis", s.BlueGreen.PrePromotionAnalysis, false)
	a.analysis(blueGreenField+".postPromotionAnalysis", s.BlueGreen.PostPromotionAnalysis, false)
	a.analysis(canaryField+".analysis", s.Canary.Analysis, true)
	for i, step := range s.Canary.Steps {
		at := index(stepsField, i)
		if step.Analysis != nil {
			a.analysis(at+".analysis", step.Analysis, false)
			a.fieldRefs(at+".analysis", step.Analysis.Args)
		}
		for j, inner := range step.Experiment.Analyses {
			a.fieldRefs(index(at+".experiment.analyses", j), inner.Args)
		}
	}
}

var metadataPath = regexp.MustCompile(`^metadata\.(name|namespace|uid|(labels|annotations)(\['[-\w./]+'\])?)$`)

func (a *refusals) fieldRefs(field string, args []argument) {
	for i, arg := range args {
		if arg.ValueFrom == nil {
			continue
		}
		if path := arg.ValueFrom.FieldRef.FieldPath; strings.HasPrefix(path, "metadata") && !metadataPath.MatchString(path) {
			a.refuse(index(field+".args", i), fmt.Sprintf("%q is not a part of the metadata that can be read", path),
				"use metadata.name, .namespace, .uid, .labels['KEY'] or .annotations['KEY']")
		}
	}
}

func (a *refusals) analysis(field string, use *analysis, background bool) {
	if use == nil {
		return
	}
	templates := a.templates(field+".templates", *use, nil)
	var all analysis
	for _, t := range templates {
		all.Args = append(all.Args, t.Args...)
		all.Metrics = append(all.Metrics, t.Metrics...)
		all.DryRun = append(all.DryRun, t.DryRun...)
		all.MeasurementRetention = append(all.MeasurementRetention, t.MeasurementRetention...)
	}
	for _, t := range templates {
		// In the background, one template's value does not stand in for another's.
		if background {
			a.needArgs(field+".args", t, use.Args, t.Args)
		} else {
			a.needArgs(field+".args", t, use.Args, all.Args)
			a.needEnd(field+".templates", t)
		}
	}
	if !background {
		all.DryRun = append(all.DryRun, use.DryRun...)
		all.MeasurementRetention = append(all.MeasurementRetention, use.MeasurementRetention...)
	}
	a.needAgreement(field+".templates", all)
}

// templates adds those that an analysis names, and those that they name in turn, to found.
func (a *refusals) templates(field string, use analysis, found []analysisTemplate) []analysisTemplate {
	for _, named := range use.Templates {
		ref := refTo(kindTemplate, a.r.Namespace, named.Name)
		if named.ClusterScope {
			ref = refTo(kindClusterTemplate, "", named.Name)
		}
		e := a.findTemplate(ref)
		if e == nil {
			a.missingTemplate(field, ref)
		} else if !slices.ContainsFunc(found, func(t analysisTemplate) bool { return t.Ref == ref }) {
			spec := specOf[analysis](e)
			found = a.templates(field, spec, append(found, analysisTemplate{ref, spec}))
		}
	}
	return found
}

func (in *Input) findTemplate(ref rollout.Ref) *manifest.Entry {
	if ref.Kind == kindTemplate {
		return in.other(ref, "argoproj.io")
	}
	// Each Entry has a namespace, which means nothing for this kind.
	for _, e := range in.others {
		if e.Kind == ref.Kind && e.Name == ref.Name {
			return e
		}
	}
	return nil
}

func (a *refusals) needArgs(field string, t analysisTemplate, given, defaults []argument) {
	for _, arg := range t.Args {
		isGiven := slices.ContainsFunc(given, func(g argument) bool { return g.Name == arg.Name })
		hasDefault := slices.ContainsFunc(defaults, func(d argument) bool { return d.Name == arg.Name && d.hasValue() })
		if !isGiven && !hasDefault {
			a.refuse(field, fmt.Sprintf("the argument %q of %s has no value", arg.Name, t.Ref), "give it here")
		}
	}
}

var placeholder = regexp.MustCompile(`\{\{(.*?)\}\}`)

// needEnd asks that each metric can be resolved, and ends. Argo resolves it with the template's own values only.
func (a *refusals) needEnd(field string, t analysisTemplate) {
	resolve := func(text string) string {
		name := strings.TrimSpace(strings.Trim(text, "{}"))
		i := slices.IndexFunc(t.Args, func(arg argument) bool { return "args."+arg.Name == name })
		if i < 0 {
			a.refuse(field, fmt.Sprintf("%s uses %s, which is none of its arguments", t.Ref, text), "add it to the template's args")
		} else if value := t.Args[i].Value; value != nil {
			return *value
		}
		return text
	}
	for _, text := range t.Metrics {
		for _, used := range placeholder.FindAllString(string(text), -1) {
			resolve(used)
		}
		m := readMetric(text)
		count, _ := strconv.Atoi(placeholder.ReplaceAllStringFunc(string(m.Count), resolve))
		if count == 0 && placeholder.ReplaceAllStringFunc(m.Interval, resolve) != "" {
			a.refuse(field, fmt.Sprintf("the metric %q of %s has an interval and no count, and would never end", m.Name, t.Ref), "give it a count")
		}
	}
}

func readMetric(text json.RawMessage) (m metric) {
	_ = json.Unmarshal(text, &m) // The API server refuses a template with a wrong type.
	return m
}

// needAgreement checks what an analysis and its templates add up to.
func (a *refusals) needAgreement(field string, all analysis) {
	needOnce := func(list string, names []metricName) {
		for i, name := range names {
			if slices.Contains(names[:i], name) {
				a.refuse(field, fmt.Sprintf("%q is under %s twice", name.Name, list), "keep one")
			}
		}
	}
	var metrics []metricName
	for _, text := range all.Metrics {
		metrics = append(metrics, metricName{readMetric(text).Name})
	}
	needOnce("metrics", metrics)
	needOnce("dryRun", all.DryRun)
	needOnce("measurementRetention", all.MeasurementRetention)
	values := map[string]string{}
	for _, arg := range all.Args {
		if arg.Value == nil {
			continue
		}
		if earlier, ok := values[arg.Name]; ok && earlier != *arg.Value {
			a.refuse(field, fmt.Sprintf("the templates give the argument %q different values", arg.Name), "keep one")
		}
		values[arg.Name] = *arg.Value
	}
}

// missingTemplate only warns, as a template is often shared, and kept apart from the Rollouts that use it.
func (a *refusals) missingTemplate(field string, template rollout.Ref) {
	p := warningAt(a.written[a.r.Ref], AnalysisTemplateNotFound, field, template.String()+" is not among the manifests, and without it Argo refuses the Rollout",
		"pass its file too, or --ignore "+string(AnalysisTemplateNotFound)+" if it is kept elsewhere")
	if a.ours(a.r) && !slices.Contains(a.found, p) {
		a.found = append(a.found, p)
	}
}
