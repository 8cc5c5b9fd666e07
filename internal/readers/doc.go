// Package readers is the seam between the route APIs and the Planner, and holds what the readers share.
//
// A reader turns the objects of one route API into gateways and rules. The Planner knows none of that API's fields.
// Packages gatewayapi and istio are the two readers.
//
// A Reader adds stages to the Planner's flow.Graph. Their jobs look at objects through catalog.Objects, and
// hand on what they find through Stages:
//
//  1. AddGateway declares a gateway and its listeners.
//  2. AddRules gives a rule set: some rules of one object, with no host yet.
//  3. Place puts rule sets on one host of one listener, in order. Each of those is a Claim. Forward does the same
//     for TCP and TLS routes, with one rule for a port or an SNI name.
//  4. Report gives the Problems.
//  5. AddCredential gives the CAs and key pairs that the backends' policies name.
//
// All of that lands in an Output, where the Planner's bind stage takes it up. See package rollout for the rest.
//
// A job must look only through catalog.Objects and through indexes of the Graph. The Graph knows of no other
// dependency, and would not run the job again.
package readers
