package plugin

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/guard"
)

// watchVerdicts aborts each update whose canary fails, until ctx ends. It looks often while one is under way.
func (p *Plugin) watchVerdicts(ctx context.Context) {
	for ctx.Err() == nil {
		pause := time.Second
		for _, judged := range p.replicas.verdicts(ctx) {
			if judged.Trial == nil || judged.Trial.Plugin != p.name {
				continue
			}
			pause = guard.SliceEvery
			if judged.Result != guard.Fail {
				continue
			}
			err := p.abortWorseCanary(ctx, judged)
			if isUnexpected(err) {
				p.log.Warn("cannot abort a canary that is worse than stable",
					zap.Stringer("rollout", judged.ID), zap.Error(err))
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// abortWorseCanary acts only on the version that was judged: a later one may be a new update, or a retry.
func (p *Plugin) abortWorseCanary(ctx context.Context, judged admin.Judged) error {
	r, err := p.kube.rollout(ctx, judged.ID)
	if err != nil {
		return err
	}
	if r.ObjectMeta.ResourceVersion != judged.ResourceVersion || !p.isOwn(r) {
		return nil
	}
	if err := p.kube.abort(ctx, r); err != nil {
		return err
	}
	p.warn(r, guardFailed, fmt.Sprintf("Aborted revision %s: %s", judged.Canary.Hash, judged.Evidence))
	return nil
}
