package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/argo"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// podGroup is a number of ready pods of one revision.
type podGroup struct {
	hash string
	// arm is the name of an experiment's template, if the pods are that experiment's.
	arm   string
	count int32
}

// putWithPods puts a Rollout into the Planner, with made-up pods in place of those of its earlier stage.
func (s *simulation) putWithPods(r *input.Rollout, groups []podGroup) {
	for _, object := range s.madeUp[r.ID] {
		s.Delete(object.Metadata().Ref)
	}
	template, known := s.in.templateOf(r)
	if !known {
		template.Containers = s.in.standInContainers(r.Namespace)
	}
	// Between updates, the stable and the current revision are the same group.
	groups = slices.Compact(groups)
	objects := slices.Concat(makeUpPods(r, template, groups), s.in.makeUpExperimentServices(r, template))
	for _, object := range objects {
		s.Put(object)
	}
	s.madeUp[r.ID] = objects
	s.Put(r)
}

// makeUpPods also makes the ReplicaSets of an experiment, as only those tell its pods from the Rollout's own.
func makeUpPods(r *input.Rollout, template input.Template, groups []podGroup) []input.Object {
	var objects []input.Object
	for _, group := range groups {
		podLabels := map[string]string{}
		maps.Copy(podLabels, template.Labels)
		maps.Copy(podLabels, ephemeralLabels(r, group))
		podLabels[input.HashLabel] = group.hash
		replicaSet := refTo(input.KindReplicaSet, r.Namespace, r.Name+"-"+cmp.Or(group.arm, group.hash))
		if group.arm != "" {
			experiment := refTo("Experiment", r.Namespace, r.Name+"-experiment")
			objects = append(objects, &input.Workload{
				Meta:     input.Meta{Ref: replicaSet, Owner: experiment},
				Template: input.Template{Labels: podLabels},
			})
		}
		for i := range group.count {
			pod := refTo(input.KindPod, r.Namespace, fmt.Sprintf("%s-%d", replicaSet.Name, i))
			objects = append(objects, &input.Pod{
				Meta:           input.Meta{Ref: pod, Owner: replicaSet, Labels: podLabels},
				Containers:     template.Containers,
				IP:             madeUpIP(len(objects) + 1),
				Ready:          true,
				ServiceAccount: template.ServiceAccount,
			})
		}
	}
	return objects
}

// madeUpIP is the nth address of a range that is reserved for tests.
func madeUpIP(n int) string { return fmt.Sprintf("198.18.%d.%d", n/256, n%256) }

// experimentServiceIP is in the same range, and past the address of any revision's pod.
const experimentServiceIP = "198.18.255.1"

// ephemeralLabels are those that Argo puts on a revision's pods while it is the stable one or the canary.
func ephemeralLabels(r *input.Rollout, group podGroup) map[string]string {
	stable, canary := argo.RoleLabels(r)
	switch {
	case group.arm != "":
		return nil
	case group.hash == r.Status.StableRS:
		return stable
	}
	return canary
}

// makeUpExperimentServices makes the Services that Argo creates for experiments. Each has an endpoint during its step.
func (in *Input) makeUpExperimentServices(r *input.Rollout, template input.Template) []input.Object {
	var objects []input.Object
	updating := r.Status.StableRS != r.Status.CurrentPodHash && !r.Status.Abort
	for i, step := range r.Steps() {
		if step.Experiment == nil {
			continue
		}
		for _, arm := range step.Experiment.Templates {
			ref := refTo(input.KindService, r.Namespace, arm.Service.Name)
			if ref.Name == "" || in.objects[ref] != nil {
				continue
			}
			service, endpoints := makeUpService(ref, template)
			objects = append(objects, service)
			if updating && int(r.Status.CurrentStepIndex) == i {
				objects = append(objects, endpoints)
			}
		}
	}
	return objects
}

// makeUpService makes a Service with every port of a pod template, and one ready endpoint for it.
func makeUpService(ref input.Ref, template input.Template) (*input.Service, *input.EndpointSlice) {
	service := &input.Service{Meta: input.Meta{Ref: ref}}
	endpoints := &input.EndpointSlice{
		Meta:    input.Meta{Ref: refTo(input.KindEndpointSlice, ref.Namespace, ref.Name)},
		Service: ref.Name,
		Ready:   []input.SliceEndpoint{{IP: experimentServiceIP}},
	}
	for _, container := range template.Containers {
		for _, port := range container.Ports {
			servicePort := input.ServicePort{Name: port.Name, Number: port.Number, Target: fmt.Sprint(port.Number)}
			service.Ports = append(service.Ports, servicePort)
			endpoints.Ports = append(endpoints.Ports, port)
		}
	}
	return service, endpoints
}

// standInContainers are for a template that is not known. They have every port that a Service might ask for by name.
func (in *Input) standInContainers(namespace string) []input.Container {
	const number = 8080
	ports := []input.ContainerPort{{Name: "http", Number: number}}
	for _, object := range in.objects {
		service, ok := object.(*input.Service)
		if !ok || service.Namespace != namespace {
			continue
		}
		for _, port := range service.Ports {
			ports = append(ports, input.ContainerPort{Name: port.Target, Number: number})
		}
	}
	return []input.Container{{Ports: ports}}
}
