package watch

import (
	"context"
	"errors"
	"io"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

const (
	pageSize = 500
	// A ConfigMap may have 1 MiB, and no selector leaves out the large ones. The API server holds a page in memory,
	// and only a page that ends shows that the list makes progress.
	configMapPageSize = 50
)

// partialList is the pages so far. It outlasts a failure, so that the list goes on at the page that failed.
type partialList struct {
	session context.Context // the one in which it began
	began   time.Time
	items   []*item
	next    string // the continue token
}

// list reads the remaining pages into the store, and sets the position. An outage does not end it.
func (f *follower) list(ctx, session context.Context) (*partialList, error) {
	if f.partial == nil || f.partial.next == "" {
		f.partial = &partialList{session: session, began: time.Now()}
	}
	list := f.partial
	for {
		p, err := f.nextPage(ctx, list.next)
		if err != nil {
			return nil, err
		}
		list.items = append(list.items, p.Items...)
		list.next = p.Continue
		if list.next != "" {
			f.store.noteProgress(f.kind)
			continue
		}
		if p.ResourceVersion == "" {
			return nil, errors.New("the list has no resourceVersion")
		}
		f.store.applyList(f.kind, list.items)
		list.items = nil
		f.position = p.ResourceVersion
		f.partial = nil
		return list, nil
	}
}

// nextPage reads the page that token names. With no token, it begins a list in the first of the
// kind's API versions that the cluster serves.
func (f *follower) nextPage(ctx context.Context, token string) (p *page, err error) {
	if token != "" {
		return f.readPage(ctx, token)
	}
	for _, version := range f.kind.Versions {
		f.apiVersion = version
		p, err = f.readPage(ctx, "")
		if !apierrors.IsNotFound(err) {
			break
		}
	}
	return p, err
}

// readPage asks for no resourceVersion: with one, a cache that lags might answer, and undo an abort.
func (f *follower) readPage(ctx context.Context, token string) (p *page, err error) {
	f.pagesInFlight.Add(1)
	defer f.pagesInFlight.Add(-1)
	options := metav1.ListOptions{Limit: pageSize, Continue: token}
	if f.kind.Kind == input.KindConfigMap {
		options.Limit = configMapPageSize
	}
	request := f.api.listOrWatch(f.kind.Resource, f.apiVersion, options)
	err = stream(ctx, request, stallTimeout, func(body io.Reader) (err error) {
		p, err = readList(body, f.decode)
		return err
	})
	return p, err
}

// decode lets go of an object that the Sink already has, so that a repeated list does not double the memory.
// It keeps Secrets, as a read by name may replace the Sink's copy before the list ends.
func (f *follower) decode(raw []byte) *item {
	i := decodeItem(f.kind.Kind, raw)
	if f.kind.Kind != input.KindSecret && f.store.hasVersion(f.kind, i) {
		i.object = nil
	}
	return i
}
