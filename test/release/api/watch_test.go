package api

import (
	"context"
	"testing"

	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/watch"
)

const (
	_ rollout.Code = watch.APIServerUnreachable
	_ rollout.Code = watch.DuplicateObject
	_ rollout.Code = watch.FileUnfinished
	_ rollout.Code = watch.KindUnreadable
	_ rollout.Code = watch.ObjectUndecodable
)

func TestWatchConstants(t *testing.T) {
	same(t, watch.APIServerUnreachable, rollout.Code("APIServerUnreachable"))
	same(t, watch.DuplicateObject, rollout.Code("DuplicateObject"))
	same(t, watch.FileUnfinished, rollout.Code("FileUnfinished"))
	same(t, watch.KindUnreadable, rollout.Code("KindUnreadable"))
	same(t, watch.ObjectUndecodable, rollout.Code("ObjectUndecodable"))
}

var (
	_ = signature[func(*rest.Config, string, *zap.Logger) watch.Source](watch.Cluster)
	_ = signature[func(string, *zap.Logger) watch.Source](watch.Files)
)

// watch.Batch
func _(v *watch.Batch) {
	_ = watch.Batch{
		Put:    exactly[[]rollout.Object](&v.Put),
		Delete: exactly[[]rollout.Ref](&v.Delete),
	}
}

// watch.Sink
func _() {
	type released interface {
		Apply(watch.Batch)
		Problems([]rollout.Problem)
		Synced(bool)
	}
	_ = watch.Sink(released(nil))
	_ = released(watch.Sink(nil))
}

// watch.Source
func _() {
	_ = (*func(context.Context, watch.Sink) error)(new(watch.Source))
}
