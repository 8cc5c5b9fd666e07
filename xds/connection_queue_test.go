package xds

import (
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// talkative is a listener whose connections always have a byte to read.
type talkative struct {
	net.Listener
	net.Conn
}

func (c talkative) Accept() (net.Conn, error) { return c, nil }
func (talkative) Read([]byte) (int, error)    { return 1, nil }
func (talkative) Close() error                { return nil }

func TestAFewConnectionsAreReadAtATimeAndNoneWaitsForEver(t *testing.T) {
	s := NewServer(Options{})
	synctest.Test(t, func(t *testing.T) {
		const crowd = 50 * readingPlaces
		start := time.Now()
		var read atomic.Int64
		conns := make(chan net.Conn, crowd)
		for range crowd {
			conn, _ := connectionListener{talkative{}, s}.Accept()
			go func() {
				_, _ = conn.Read(nil)
				read.Add(1)
				conns <- conn
			}()
		}
		expect := func(when string, want int64) {
			t.Helper()
			if synctest.Wait(); read.Load() != want {
				t.Errorf("%s, %d were read, want %d", when, read.Load(), want)
			}
		}
		expect("at first", readingPlaces)
		_ = (<-conns).Close()
		expect("once one has closed", readingPlaces+1)
		time.Sleep(maxPlaceTime)
		expect("once the first have stalled", 2*readingPlaces+1)
		time.Sleep(maxQueueWait - maxPlaceTime)
		expect("in the end", crowd)
		if !s.Admitting(start) {
			t.Error("the last have only just been let in, and none is said to be on its way")
		}
		time.Sleep(lateAfter)
		if synctest.Wait(); s.Admitting(start) {
			t.Error("some are still said to be on their way")
		}
	})
}

// A place that was kept would come back by itself after maxPlaceTime, so this looks at the ticket.
func TestAServedProxyHasLeftTheQueue(t *testing.T) {
	r := startRig(t, Options{})
	r.putTable("t", "v1")
	c := r.dial("p", "g", "t")
	c.ack(c.expect("v1"))
	r.until("an ACK", func(proxies []ProxyState) bool { return len(proxies) == 1 && proxies[0].UpToDate() })
	r.until("the place given back", func([]ProxyState) bool {
		left := false
		for open := range r.connections.Range {
			ticket := &open.(*connection).ticket
			ticket.mu.Lock()
			left = ticket.release == nil
			ticket.mu.Unlock()
		}
		return left
	})
}
