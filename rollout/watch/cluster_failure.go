package watch

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// startupGrace is how long a 401, or a 404 for a kind that has objects, is not believed. An API server
// that is starting may give either wrongly, and to believe it would end the process or delete objects.
// A CRD that is really removed loses its objects first.
const startupGrace = 10 * time.Second

var errNotInstalled = errors.New("not installed")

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

// handleFailure tells the store what a failed attempt means, and waits until the next is due.
func (f *follower) handleFailure(ctx, session context.Context, cause error) {
	if isOutdated(cause) || apierrors.IsNotFound(cause) || apierrors.IsBadRequest(cause) {
		f.startOver()
	}
	err := f.diagnose(ctx, cause)
	f.streak.add(err, time.Now())
	absent := errors.Is(err, errNotInstalled)
	vanished := absent && f.store.hasObjects(f.kind)
	mayBeStarting := vanished || apierrors.IsUnauthorized(err)
	switch {
	case mayBeStarting && time.Since(f.streak.first) < startupGrace:
		// Only try again.
	case absent && f.kind.Optional:
		f.startOver()
		f.store.markAbsent(f.kind)
		f.awaitReopening(ctx, f.isInstalled)
		return
	case f.streak.count == 1 && isOutdated(err):
		return // The server is well, and changes wait for the new list, so skip the backoff.
	case f.streak.count == 1:
		// Try again before reporting it: new rights take a moment to arrive.
	case apierrors.IsForbidden(err) && f.kind.Optional:
		f.store.markDenied(f.kind, f.problem(err))
		f.awaitReopening(ctx, f.isNoLongerDenied)
		return
	default:
		problem := f.problem(err)
		everSynced := f.store.markFailed(f.kind, problem)
		misconfigured := absent || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)
		if misconfigured && !everSynced {
			f.failStart(errors.New(problem.Cause + "; " + problem.Fix))
		}
	}
	f.backOff(ctx, session, cause)
}

// backOff waits before the next attempt. An outage cuts the wait short, unless it is a silent one.
func (f *follower) backOff(ctx, session context.Context, cause error) {
	due := time.Now().Add(f.backoff.next(time.Now(), cause))
	interrupted := !sleep(session, time.Until(due))
	if interrupted && endedInSilence(session) {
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
	return apierrors.IsResourceExpired(err) ||
		apierrors.IsGone(err) ||
		apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge) ||
		errors.Is(err, errBehind) ||
		errors.Is(err, errWentBack)
}

// diagnose finds out whether Forbidden is a real denial. It is also the answer for a kind that does not
// exist, and the answer to everything, discovery too, from an API server that has yet to load its RBAC rules.
func (f *follower) diagnose(ctx context.Context, err error) error {
	if apierrors.IsNotFound(err) {
		return errNotInstalled
	}
	if !apierrors.IsForbidden(err) {
		return err
	}
	session := f.health.await(ctx)
	installed, failure := f.api.installed(session, f.kind.Resource)
	for failure != nil && endedInSilence(session) && ctx.Err() == nil {
		session = f.health.await(ctx)
		installed, failure = f.api.installed(session, f.kind.Resource)
	}
	if failure != nil {
		return errors.New("discovery failed: " + rootCause(failure).Error())
	}
	if !installed {
		return errNotInstalled
	}
	return err
}

// awaitReopening asks worthTrying at each recheck of a kind that is off, and returns once that says true.
func (f *follower) awaitReopening(ctx context.Context, worthTrying func(session context.Context) (bool, error)) {
	for f.rechecks.await(ctx) {
		ok, err := worthTrying(f.health.await(ctx))
		if ok {
			f.store.reopen(f.kind)
			return
		}
		sleep(ctx, retryAfter(err))
	}
}

func (f *follower) isInstalled(session context.Context) (bool, error) {
	installed, err := f.api.installed(session, f.kind.Resource)
	return installed && err == nil, err
}

// isNoLongerDenied is also true of a kind that has been removed, so that the next attempt marks it absent.
func (f *follower) isNoLongerDenied(session context.Context) (bool, error) {
	installed, err := f.isInstalled(session)
	if err != nil {
		return false, err
	}
	if !installed {
		return true, nil
	}
	allowed, err := f.api.allowed(session, f.kind.Resource)
	// If the access review is itself refused, only an attempt can tell.
	reviewRefused := err != nil && isAnswer(err) && !apierrors.IsTooManyRequests(err)
	return allowed || reviewRefused, err
}

// problem words a failure that has lasted.
func (f *follower) problem(err error) input.Problem {
	k := f.kind
	name := k.name()
	problem := input.Problem{Code: KindUnreadable, Severity: input.Error}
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
			problem.Severity = input.Warning
		}
		if k.NeededFor != "" {
			problem.Cause = name + " may not be read; only " + k.NeededFor + " need them"
		}
	case apierrors.IsUnauthorized(err):
		problem.Cause = "the API server does not accept the credentials"
		problem.Fix = "renew the kubeconfig or the ServiceAccount's token"
	default:
		return k.unreadable(rootCause(err).Error())
	}
	return problem
}
