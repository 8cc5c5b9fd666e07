// Package guard decides whether a canary is worse than stable.
package guard
