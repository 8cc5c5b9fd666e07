package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// podGroup is a number of ready pods of one revision.
type podGroup struct {
	hash string
	// arm is the name of an experiment's template, if the pods are that experiment's.
	arm   string
	count int32
}

// putWithPods puts a Rollout into the Planner, with made-up pods in place of those of its earlier stage.
func (s *simulation) putWithPods(r *rollout.Rollout, groups []podGroup) {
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
func makeUpPods(r *rollout.Rollout, template rollout.Template, groups []podGroup) []rollout.Object {
	var objects []rollout.Object
	for _, group := range groups {
		podLabels := map[string]string{}
		maps.Copy(podLabels, template.Labels)
		maps.Copy(podLabels, ephemeralLabels(r, group))
		podLabels[rollout.HashLabel] = group.hash
		replicaSet := refTo(rollout.KindReplicaSet, r.Namespace, r.Name+"-"+cmp.Or(group.arm, group.hash))
		if group.arm != "" {
			experiment := refTo("Experiment", r.Namespace, r.Name+"-experiment")
			objects = append(objects, &rollout.Workload{
				Meta:     rollout.Meta{Ref: replicaSet, Owner: experiment},
				Template: rollout.Template{Labels: podLabels},
			})
		}
		for i := range group.count {
			pod := refTo(rollout.KindPod, r.Namespace, fmt.Sprintf("%s-%d", replicaSet.Name, i))
			objects = append(objects, &rollout.Pod{
				Meta:       rollout.Meta{Ref: pod, Owner: replicaSet, Labels: podLabels},
				Containers: template.Containers,
				IP:         madeUpIP(len(objects) + 1),
				Ready:      true,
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
func ephemeralLabels(r *rollout.Rollout, group podGroup) map[string]string {
	blueGreen := r.Spec.Strategy.BlueGreen
	canary := r.Spec.Strategy.Canary
	isStable := group.hash == r.Status.StableRS
	switch {
	case group.arm != "":
		return nil
	case blueGreen != nil && isStable:
		return blueGreen.ActiveMetadata.Labels
	case blueGreen != nil:
		return blueGreen.PreviewMetadata.Labels
	case canary != nil && isStable:
		return canary.StableMetadata.Labels
	case canary != nil:
		return canary.CanaryMetadata.Labels
	}
	return nil
}

// makeUpExperimentServices makes the Services that Argo creates for experiments. Each has an endpoint during its step.
func (in *Input) makeUpExperimentServices(r *rollout.Rollout, template rollout.Template) []rollout.Object {
	var objects []rollout.Object
	updating := r.Status.StableRS != r.Status.CurrentPodHash && !r.Status.Abort
	for i, step := range r.Steps() {
		if step.Experiment == nil {
			continue
		}
		for _, arm := range step.Experiment.Templates {
			ref := refTo(rollout.KindService, r.Namespace, arm.Service.Name)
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
func makeUpService(ref rollout.Ref, template rollout.Template) (*rollout.Service, *rollout.EndpointSlice) {
	service := &rollout.Service{Meta: rollout.Meta{Ref: ref}}
	endpoints := &rollout.EndpointSlice{
		Meta:    rollout.Meta{Ref: refTo(rollout.KindEndpointSlice, ref.Namespace, ref.Name)},
		Service: ref.Name,
		Ready:   []rollout.SliceEndpoint{{IP: experimentServiceIP}},
	}
	for _, container := range template.Containers {
		for _, port := range container.Ports {
			servicePort := rollout.ServicePort{Name: port.Name, Number: port.Number, Target: fmt.Sprint(port.Number)}
			service.Ports = append(service.Ports, servicePort)
			endpoints.Ports = append(endpoints.Ports, port)
		}
	}
	return service, endpoints
}

// standInContainers are for a template that is not known. They have every port that a Service might ask for by name.
func (in *Input) standInContainers(namespace string) []rollout.Container {
	const number = 8080
	ports := []rollout.ContainerPort{{Name: "http", Number: number}}
	for _, object := range in.objects {
		service, ok := object.(*rollout.Service)
		if !ok || service.Namespace != namespace {
			continue
		}
		for _, port := range service.Ports {
			ports = append(ports, rollout.ContainerPort{Name: port.Target, Number: number})
		}
	}
	return []rollout.Container{{Ports: ports}}
}
