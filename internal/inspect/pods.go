package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// place puts a Rollout with made-up pods, whose addresses are from a range kept for tests.
func (s *scene) place(r *rollout.Rollout, groups []group) {
	for _, object := range s.made[r.ID] {
		s.Delete(object.Metadata().Ref)
	}
	template, known := s.in.templateOf(r)
	if !known {
		template.Containers = s.in.anyContainer(r.Namespace)
	}
	var made []rollout.Object
	for _, g := range slices.Compact(groups) {
		labels := map[string]string{}
		maps.Copy(labels, template.Labels)
		maps.Copy(labels, roleLabels(r, g))
		labels[rollout.HashLabel] = g.hash
		owner := rollout.Ref{Kind: rollout.KindReplicaSet, ID: rollout.ID{Namespace: r.Namespace, Name: r.Name + "-" + cmp.Or(g.arm, g.hash)}}
		if g.arm != "" {
			experiment := refTo("Experiment", r.Namespace, r.Name+"-experiment")
			made = append(made, &rollout.Workload{Meta: rollout.Meta{Ref: owner, Owner: experiment}, Template: rollout.Template{Labels: labels}})
			s.Put(made[len(made)-1])
		}
		for i := range g.pods {
			ref := rollout.Ref{Kind: rollout.KindPod, ID: rollout.ID{Namespace: r.Namespace, Name: fmt.Sprint(owner.Name, "-", i)}}
			n := len(made) + 1
			made = append(made, &rollout.Pod{Meta: rollout.Meta{Ref: ref, Owner: owner, Labels: labels}, Containers: template.Containers,
				IP: fmt.Sprintf("198.18.%d.%d", n/256, n%256), Ready: true})
			s.Put(made[n-1])
		}
	}
	for _, object := range s.in.armServices(r, template) {
		made = append(made, object)
		s.Put(object)
	}
	s.made[r.ID] = made
	s.Put(r)
}

// armServices makes up the Services that Argo creates for experiments, with an endpoint during their step.
func (in *Input) armServices(r *rollout.Rollout, template rollout.Template) (made []rollout.Object) {
	for i, step := range r.Steps() {
		if step.Experiment == nil {
			continue
		}
		for _, t := range step.Experiment.Templates {
			ref := refTo(rollout.KindService, r.Namespace, t.Service.Name)
			if t.Service.Name == "" || in.objects[ref] != nil {
				continue
			}
			service := &rollout.Service{Meta: rollout.Meta{Ref: ref}}
			slice := &rollout.EndpointSlice{Meta: rollout.Meta{Ref: refTo(rollout.KindEndpointSlice, r.Namespace, ref.Name)}, Service: ref.Name}
			for _, container := range template.Containers {
				for _, port := range container.Ports {
					service.Ports = append(service.Ports, rollout.ServicePort{Name: port.Name, Number: port.Number, Target: fmt.Sprint(port.Number)})
					slice.Ports = append(slice.Ports, port)
				}
			}
			made = append(made, service)
			if int(r.Status.CurrentStepIndex) == i && r.Status.StableRS != r.Status.CurrentPodHash && !r.Status.Abort {
				slice.Ready = []rollout.SliceEndpoint{{IP: "198.18.255.1"}}
				made = append(made, slice)
			}
		}
	}
	return made
}

// roleLabels are those that Argo puts on a revision's pods for the role that it plays.
func roleLabels(r *rollout.Rollout, g group) map[string]string {
	var stable, canary rollout.EphemeralMetadata
	if b := r.Spec.Strategy.BlueGreen; b != nil {
		stable, canary = b.ActiveMetadata, b.PreviewMetadata
	} else if c := r.Spec.Strategy.Canary; c != nil {
		stable, canary = c.StableMetadata, c.CanaryMetadata
	}
	switch {
	case g.arm != "":
		return nil
	case g.hash == r.Status.StableRS:
		return stable.Labels
	}
	return canary.Labels
}

// templateOf reports false if the Rollout refers to a workload that is not among the manifests.
func (in *Input) templateOf(r *rollout.Rollout) (rollout.Template, bool) {
	ref := r.Spec.WorkloadRef
	if ref == nil {
		return r.Spec.Template, true
	}
	if w, ok := in.objects[rollout.Ref{Kind: ref.Kind, ID: rollout.ID{Namespace: r.Namespace, Name: ref.Name}}].(*rollout.Workload); ok {
		return w.Template, true
	}
	return rollout.Template{}, false
}

// anyContainer stands in for an unknown template. It has every port that a Service might ask for by name.
func (in *Input) anyContainer(namespace string) []rollout.Container {
	ports := []rollout.ContainerPort{{Name: "http", Number: 8080}}
	for _, object := range in.objects {
		if service, ok := object.(*rollout.Service); ok && service.Namespace == namespace {
			for _, p := range service.Ports {
				ports = append(ports, rollout.ContainerPort{Name: p.Target, Number: 8080})
			}
		}
	}
	return []rollout.Container{{Ports: ports}}
}
