// Package input holds what is read: Kubernetes and Argo objects, cut down to the fields that matter.
//
// Start with objects.go for the names and the slim objects, and argo.go for a Rollout. Decode makes them from
// JSON, and Resources says where the API server keeps each kind. A route object stays a Document, whose spec
// only its reader decodes. A Problem is a fault that was found in any of these.
package input
