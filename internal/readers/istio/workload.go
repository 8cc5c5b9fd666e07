package istio

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// Workload is a gateway of ours, and the labels of the Istio gateway pods that it stands for.
type Workload struct {
	input.ID
	// Labels may be only some of those pods' labels.
	Labels map[string]string
	// Implied workloads were not asked for, so they exist only while a Gateway selects them.
	Implied bool
}

// DefaultWorkload is the ingress gateway that Istio installs.
const DefaultWorkload = "istio-system/ingressgateway:istio=ingressgateway"

// ParseWorkload reads NAMESPACE/NAME:key=value, where more labels may follow after commas.
func ParseWorkload(text string) (Workload, error) {
	id, labels, _ := strings.Cut(text, ":")
	w := Workload{Labels: map[string]string{}}
	w.Namespace, w.Name, _ = strings.Cut(id, "/")
	validID := len(validation.IsDNS1123Label(w.Namespace)) == 0 && valid.IsDNSName(w.Name)
	if !validID || labels == "" {
		return Workload{}, errors.New("give a namespace, a name and labels, as in " + DefaultWorkload)
	}
	for label := range strings.SplitSeq(labels, ",") {
		key, value, ok := strings.Cut(label, "=")
		validLabel := len(validation.IsQualifiedName(key)) == 0 && len(validation.IsValidLabelValue(value)) == 0
		if !ok || !validLabel {
			return Workload{}, fmt.Errorf("%q is not a label such as istio=ingressgateway", label)
		}
		w.Labels[key] = value
	}
	return w, nil
}

// labelAnswer is what a Workload can tell of one label of its pods.
type labelAnswer int

const (
	labelUnknown labelAnswer = iota
	labelPresent
	labelDiffers
	// The next two are guesses at the label app, where the Workload does not give it.
	labelLikely
	labelUnlikely
)

// hasLabel tells whether w's pods have key=value. It guesses the label app from the label istio, as
// Istio's charts pair istio=NAME with app=istio-NAME or app=NAME.
func (w Workload) hasLabel(key, value string) labelAnswer {
	have, known := w.Labels[key]
	chartName := w.Labels["istio"]
	switch {
	case known && have == value:
		return labelPresent
	case known:
		return labelDiffers
	case key != "app" || chartName == "":
		return labelUnknown
	case strings.TrimPrefix(value, "istio-") == chartName:
		return labelLikely
	}
	return labelUnlikely
}
