package watch

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// longPatience is for what a server that is starting may wrongly say, where believing it would
// end the process or delete objects. A CRD that is really removed loses its objects first.
const longPatience = 10 * time.Second

var errNotInstalled = errors.New("not installed")

// neededFor lets an operator tell whether a right that was left out is missed.
var neededFor = map[rollout.Kind]string{
	rollout.KindSecret:             "HTTPS listeners",
	rollout.KindEndpointSlice:      "pods that are not a Rollout's, such as a Deployment's,",
	rollout.KindNamespace:          "listeners that choose namespaces by label",
	rollout.KindPeerAuthentication: "warnings of mutual TLS",
	rollout.KindGatewayClass:       "Gateway objects",
}

// streak is a run of failures with one reason.
type streak struct {
	reason metav1.StatusReason
	first  time.Time
	count  int
}

func (s *streak) add(err error, now time.Time) {
	reason := apierrors.ReasonForError(err)
	if errors.Is(err, errNotInstalled) {
		reason = metav1.StatusReasonNotFound
	}
	if s.count == 0 || reason != s.reason {
		*s = streak{reason: reason, first: now}
	}
	s.count++
}

// recover draws the conclusions from a failed attempt, and waits until the next is due.
func (f *follower) recover(ctx, session context.Context, cause error) {
	if isOutdated(cause) || apierrors.IsNotFound(cause) || apierrors.IsBadRequest(cause) {
		f.startOver()
	}
	err := f.explain(ctx, cause)
	f.streak.add(err, time.Now())
	absent := errors.Is(err, errNotInstalled)
	doubtful := apierrors.IsUnauthorized(err) || absent && f.store.holdsAny(f.kind)
	switch {
	case doubtful && time.Since(f.streak.first) < longPatience:
	case absent && f.kind.Optional:
		f.startOver()
		f.store.absent(f.kind)
		f.awaitChange(ctx, false)
		return
	case f.streak.count == 1 && isOutdated(err):
		return // The server is well, and news waits for the list.
	case f.streak.count == 1: // New rights take a moment to arrive.
	case apierrors.IsForbidden(err) && f.kind.Optional:
		f.store.denied(f.kind, f.problem(err))
		f.awaitChange(ctx, true)
		return
	default:
		problem := f.problem(err)
		everSynced := f.store.failed(f.kind, problem)
		if !everSynced && (absent || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)) {
			f.refuse(errors.New(problem.Cause + "; " + problem.Fix))
		}
	}
	due := time.Now().Add(f.backoff.next(time.Now(), cause))
	if !sleep(session, time.Until(due)) && wentSilent(session) {
		sleep(ctx, time.Until(due))
	}
}

// startOver makes the next attempt a list, from its first page.
func (f *follower) startOver() {
	f.position = ""
	f.partial = nil
}

// isOutdated is true when the position, or a list's token, is of no more use.
func isOutdated(err error) bool {
	return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) ||
		apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge) || errors.Is(err, errBehind) || errors.Is(err, errWentBack)
}

// explain looks behind Forbidden, which is also the answer for a kind that does not exist. And it is
// the answer to everything, discovery too, from an API server that has yet to load its RBAC rules.
func (f *follower) explain(ctx context.Context, err error) error {
	if apierrors.IsNotFound(err) {
		return errNotInstalled
	}
	if !apierrors.IsForbidden(err) {
		return err
	}
	session := f.link.await(ctx)
	installed, failure := f.api.installed(session, f.kind.Resource)
	for failure != nil && wentSilent(session) && ctx.Err() == nil {
		session = f.link.await(ctx)
		installed, failure = f.api.installed(session, f.kind.Resource)
	}
	if failure != nil {
		return errors.New("discovery failed: " + brief(failure).Error())
	}
	if !installed {
		return errNotInstalled
	}
	return err
}

// awaitChange returns when a kind that is absent, or else denied, is worth another attempt.
func (f *follower) awaitChange(ctx context.Context, denied bool) {
	for f.rechecks.await(ctx) {
		changed, err := f.changed(f.link.await(ctx), denied)
		if changed {
			f.store.reopened(f.kind)
			return
		}
		sleep(ctx, retryAfter(err))
	}
}

func (f *follower) changed(session context.Context, denied bool) (bool, error) {
	installed, err := f.api.installed(session, f.kind.Resource)
	if err != nil {
		return false, err
	}
	if !denied {
		return installed, nil
	}
	if !installed {
		return true, nil
	}
	allowed, err := f.api.allowed(session, f.kind.Resource)
	// Where the question is itself refused, only a try can tell.
	return allowed || err != nil && isAnswer(err) && !apierrors.IsTooManyRequests(err), err
}

// problem words a failure that has lasted.
func (f *follower) problem(err error) rollout.Problem {
	k := f.kind
	name := k.name()
	problem := rollout.Problem{Code: KindUnreadable, Severity: rollout.Error}
	switch {
	case errors.Is(err, errNotInstalled):
		problem.Cause = "the cluster has no CRD for " + name
		problem.Fix = "install Argo Rollouts first: https://argoproj.github.io/argo-rollouts/installation/"
	case apierrors.IsForbidden(err):
		problem.Cause = fmt.Sprintf("%s may not be read (%v)", name, err)
		problem.Fix = "grant get, list and watch on " + name + " in a ClusterRole"
		if k.Namespaced && f.api.namespace != "" {
			problem.Fix = "grant get, list and watch on " + name + " in a Role in namespace " + f.api.namespace
		} else if k.Namespaced {
			problem.Fix += ", or keep to one namespace with --namespace"
		}
		if k.Optional {
			problem.Severity = rollout.Warning
		}
		if need := neededFor[k.Kind]; need != "" {
			problem.Cause = name + " may not be read; only " + need + " need them"
		}
	case apierrors.IsUnauthorized(err):
		problem.Cause = "the API server does not accept the credentials"
		problem.Fix = "renew the kubeconfig or the ServiceAccount's token"
	default:
		return k.unreadable(brief(err).Error())
	}
	return problem
}
