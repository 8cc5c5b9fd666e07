package inspect

import (
	"cmp"
	"maps"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

func refTo(kind input.Kind, namespace, name string) input.Ref {
	return input.Ref{Kind: kind, ID: input.ID{Namespace: namespace, Name: name}}
}

// ofKind lists the manifests of a kind that is read, by namespace and name.
func (in *Input) ofKind(kind input.Kind) []*manifest.Entry {
	var found []*manifest.Entry
	for ref, e := range in.written {
		if ref.Kind == kind {
			found = append(found, e)
		}
	}
	slices.SortFunc(found, compareEntries)
	return found
}

// sortedOthers lists the manifests of all kinds that are not read.
func (in *Input) sortedOthers() []*manifest.Entry {
	return slices.SortedFunc(maps.Values(in.others), compareEntries)
}

func compareEntries(a, b *manifest.Entry) int {
	return cmp.Or(a.Compare(b.ID), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Group, b.Group))
}

// findOther finds an object of a kind that is not read, in any of the API groups.
func (in *Input) findOther(ref input.Ref, groups ...string) *manifest.Entry {
	for _, group := range groups {
		if e := in.others[otherRef{group, ref}]; e != nil {
			return e
		}
	}
	return nil
}

// service is nil for one that is not among the manifests.
func (in *Input) service(id input.ID) *input.Service {
	service, _ := in.objects[input.Ref{Kind: input.KindService, ID: id}].(*input.Service)
	return service
}

// templateOwner is the object that has a Rollout's pod template: that of its workloadRef, or else the Rollout.
func templateOwner(r *input.Rollout) input.Ref {
	if workload := r.Spec.WorkloadRef; workload != nil {
		return refTo(workload.Kind, r.Namespace, workload.Name)
	}
	return r.Ref
}

// templateOf gives a Rollout's pod template. It is not known if it is in a workload that is not among the manifests.
func (in *Input) templateOf(r *input.Rollout) (template input.Template, known bool) {
	if r.Spec.WorkloadRef == nil {
		return r.Spec.Template, true
	}
	if workload, ok := in.objects[templateOwner(r)].(*input.Workload); ok {
		return workload.Template, true
	}
	return input.Template{}, false
}

// specOf decodes the fields of a manifest's spec that T has.
// A field of the wrong type stays zero: the readers report those.
func specOf[T any](e *manifest.Entry) T {
	var object struct {
		Spec T `json:"spec"`
	}
	_ = manifest.Decode(e, &object)
	return object.Spec
}

// container is one of a Deployment's or a Rollout's, as it is written.
type container struct {
	Args  []string    `json:"args"`
	Ports []namedPort `json:"ports"`
}

type namedPort struct {
	Name string `json:"name"`
}

func containersOf(workload *manifest.Entry) []container {
	type spec struct {
		Template struct {
			Spec struct {
				Containers []container `json:"containers"`
			} `json:"spec"`
		} `json:"template"`
	}
	return specOf[spec](workload).Template.Spec.Containers
}
