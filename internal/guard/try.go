package guard

import (
	"net/http"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// Try is one report about an attempt to get an answer from the canary or from stable.
type Try struct {
	Mark
	Canary bool
	Pod    string
	// Copy says that a mirror sent it. A copy has its original's RequestID, as a retry has.
	Copy      bool
	RequestID string

	// Waiting says that the try has not ended. It then has no Duration.
	Waiting  bool
	Duration time.Duration
	// Status and FirstByte are 0 without response headers. GRPCStatus is 0 for OK, and without one.
	Status, GRPCStatus uint32
	FirstByte          time.Duration
	// Complete says that the whole response came, Broken that the connection or the stream failed, and
	// TimedOut that the time for this one try ran out.
	Complete, Broken, TimedOut bool
}

// outcome is how a try ended.
type outcome int

const (
	answered outcome = iota
	clientError
	serverError
	// hung had no response headers when the client gave up, or after hangAfter.
	hung
)

// hangAfter is the wait after which a try with no response headers is shown as a hang.
const hangAfter = 5 * time.Second

func (t *Try) outcome() outcome {
	switch {
	case t.Broken || t.timedOut() || t.Status >= http.StatusInternalServerError:
		return serverError
	case t.Status == 0:
		return hung
	case t.Status >= http.StatusBadRequest:
		return clientError
	}
	return grpcOutcome(t.GRPCStatus)
}

// timedOut goes by the time for the route's timeout, whose end Envoy reports just as it does a client that gave up.
// That timer may start a little before the try, and not for a WebSocket, or while a request is being sent.
func (t *Try) timedOut() bool {
	if t.TimedOut {
		return true
	}
	if t.Complete || t.Timeout == 0 || t.Status == http.StatusSwitchingProtocols {
		return false
	}
	slack := t.Timeout / 10
	outlivedIt := t.Status != 0 && t.Duration > t.Timeout+slack+WaitingEvery
	return t.Duration >= t.Timeout-slack && !outlivedIt
}

// isExpiredCopy is true of the end of a copy that its proxy cut for its age. Its wait has been counted by then.
// Stable's try of the same long poll goes on, so the end is no evidence.
func (t *Try) isExpiredCopy() bool {
	return t.Copy && t.outcome() == hung && t.Duration > traffic.CopyTimeout-WaitingEvery
}

// isCut is true of a try that failed because its connection or its gRPC stream ended.
func (t *Try) isCut() bool {
	const unavailable = 14
	return t.Broken || t.GRPCStatus == unavailable
}

// grpcOutcome follows gRPC's own mapping of its codes to HTTP's.
func grpcOutcome(code uint32) outcome {
	switch code {
	case 0:
		return answered
	case 1, 3, 5, 6, 7, 8, 9, 10, 11, 16:
		return clientError
	}
	return serverError
}
