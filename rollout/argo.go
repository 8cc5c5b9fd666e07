package rollout

// Rollout holds the fields of Argo's Rollout that are read.
type Rollout struct {
	Meta
}
