package main

import (
	"encoding/json"
	"sync"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

var realNode struct {
	once    sync.Once
	encoded []byte
}

// envoyNode is the node that the real Envoy sends, less its id and cluster. Nearly all of it is the list of extensions.
func envoyNode(t lab.T) []byte {
	realNode.once.Do(func() {
		rig := lab.StartFiles(t, lab.FilesOptions{})
		defer rig.Replica.Kill()
		defer rig.Envoy.Kill()
		var info struct{ Node json.RawMessage }
		check(t, json.Unmarshal([]byte(rig.Envoy.Get(t, "/server_info")), &info))
		var node corev3.Node
		check(t, protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(info.Node, &node))
		if len(node.Extensions) == 0 {
			t.Fatalf("Envoy lists no extension in its node: %s", info.Node)
		}
		node.Id = ""
		node.Cluster = ""
		encoded, err := proto.Marshal(&node)
		check(t, err)
		realNode.encoded = encoded
	})
	return realNode.encoded
}
