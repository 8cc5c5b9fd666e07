// Package event writes Kubernetes Events, where people who run `kubectl describe` will see them.
//
// An Event's name is a hash of what it says, so the API server keeps out the copies that another
// replica or a restart would make. Writing never blocks the caller, and a failure is only logged.
package event

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/cespare/xxhash/v2"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/rollout-xds/rollout-xds/internal/kube"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const (
	maxMessage = 1024
	// writeAgainAfter brings back an Event that is still true: the API server drops each after an hour.
	writeAgainAfter = 5 * time.Minute
	// retryAfter follows a failed write.
	retryAfter = 5 * time.Second
)

// Warning is an Event on a Rollout.
type Warning struct {
	Rollout input.ID
	UID     string
	Reason  string
	Message string
}

// Recorder is safe for concurrent use.
type Recorder struct {
	events *rest.RESTClient
	log    *zap.Logger
	queue  chan Warning

	mu sync.Mutex
	// quietUntil says until when a Warning is not written again.
	quietUntil map[Warning]time.Time
}

// NewRecorder dials nothing. Events are written while Run runs.
func NewRecorder(cfg *rest.Config, log *zap.Logger) (*Recorder, error) {
	cfg = rest.CopyConfig(cfg)
	cfg.Timeout = 30 * time.Second
	cfg.QPS = 20
	cfg.Burst = 50
	client, err := kube.Core(cfg)
	if err != nil {
		return nil, fmt.Errorf("make a client for Events: %w", err)
	}
	return &Recorder{
		events:     client,
		log:        log,
		queue:      make(chan Warning, 1024),
		quietUntil: map[Warning]time.Time{},
	}, nil
}

// Warn queues an Event unless it was written lately. Call it for as long as the Warning is true:
// that is how a failed write is tried again.
func (r *Recorder) Warn(w Warning) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Now().Before(r.quietUntil[w]) {
		return
	}
	select {
	case r.queue <- w:
		r.quietUntil[w] = time.Now().Add(writeAgainAfter)
	default: // The queue is full, and a later call tries again.
	}
}

// Run writes Events until ctx ends.
func (r *Recorder) Run(ctx context.Context) {
	sweep := time.NewTicker(writeAgainAfter)
	defer sweep.Stop()
	var lastLog time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-sweep.C:
			r.forgetExpired(now)
		case w := <-r.queue:
			err := r.write(ctx, w)
			if err != nil && time.Since(lastLog) > writeAgainAfter {
				lastLog = time.Now()
				r.log.Warn("cannot write Events; all else works without them", zap.Error(err))
			}
		}
	}
}

func (r *Recorder) forgetExpired(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.quietUntil, func(_ Warning, until time.Time) bool { return now.After(until) })
}

// write creates the Event. After a failure it lets Warn try again soon, unless the write is forbidden.
func (r *Recorder) write(ctx context.Context, w Warning) error {
	err := r.events.Post().Namespace(w.Rollout.Namespace).Resource("events").Body(w.event()).Do(ctx).Error()
	if err == nil || apierrors.IsAlreadyExists(err) || ctx.Err() != nil {
		return nil
	}
	if !apierrors.IsForbidden(err) {
		r.mu.Lock()
		r.quietUntil[w] = time.Now().Add(retryAfter)
		r.mu.Unlock()
	}
	return err
}

func (w Warning) event() *corev1.Event {
	now := metav1.Now()
	// The name must stay a DNS name of at most 253 bytes, with the hash.
	prefix := strings.TrimRight(w.Rollout.Name[:min(len(w.Rollout.Name), 200)], ".-")
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: w.Rollout.Namespace,
			Name:      fmt.Sprintf("%s.%016x", prefix, xxhash.Sum64String(w.UID+"\n"+w.Reason+"\n"+w.Message)),
		},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "argoproj.io/v1alpha1",
			Kind:       string(input.KindRollout),
			Namespace:  w.Rollout.Namespace,
			Name:       w.Rollout.Name,
			UID:        types.UID(w.UID),
		},
		Type:           corev1.EventTypeWarning,
		Reason:         w.Reason,
		Message:        oneLine(w.Message),
		Source:         corev1.EventSource{Component: "rollout-xds"},
		FirstTimestamp: now,
		LastTimestamp:  now,
		Count:          1,
	}
}

// oneLine makes a message safe for kubectl to print, and short enough for the API server.
func oneLine(message string) string {
	message = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, message)
	if len(message) > maxMessage {
		message = strings.ToValidUTF8(message[:maxMessage-3], "") + "..."
	}
	return message
}

// Problems writes an Event for each Problem of each Rollout, until ctx ends.
// It looks once a second rather than at each change, so that it adds nothing to the cost of a step.
func (r *Recorder) Problems(ctx context.Context, rollouts func() []*traffic.State) {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		for _, state := range rollouts() {
			for _, p := range state.Problems {
				r.Warn(Warning{Rollout: state.ID, UID: state.UID, Reason: string(p.Code), Message: p.String()})
			}
		}
	}
}
