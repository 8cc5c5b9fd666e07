package istio

import (
	"strings"
	"testing"
)

func createdIn(year, manifest string) string {
	return strings.Replace(manifest, "metadata: {", `metadata: {creationTimestamp: "`+year+`-01-01T00:00:00Z", `, 1)
}

func TestTheOrderOfVirtualServicesOnAHost(t *testing.T) {
	answering := func(id, spec, prefix string) string {
		return object(
			"VirtualService",
			id,
			spec+`, hosts: [shop.test], http: [{match: [{uri: {prefix: "`+prefix+`"}}], directResponse: {status: 200}}]`,
		)
	}
	const bound = `gateways: [shop/public]`
	inOrder := lines{"80 shop.test /1 -> 200", "80 shop.test /2 -> 200"}
	older := createdIn("2020", strings.Replace(public, "name: public", "name: older", 1))
	run(t, []readCase{
		{
			"by age",
			lines{
				public,
				createdIn("2021", answering("shop/a", bound, "/2")),
				createdIn("2020", answering("shop/b", bound, "/1")),
			},
			inOrder,
			nil,
		},
		{
			"by name before namespace",
			lines{public, answering("zoo/a", bound, "/1"), answering("app/b", bound, "/2")},
			inOrder,
			nil,
		},
		{"by how narrowly it is exported", lines{public,
			answering("shop/a", bound+`, exportTo: ["*"]`, "/3"),
			answering("shop/b", bound+`, exportTo: [istio-system]`, "/2"),
			answering("istio-system/c", bound+`, exportTo: [.]`, "/1"),
		}, append(inOrder, "80 shop.test /3 -> 200"), nil},
		{
			"by the oldest Gateway",
			lines{
				createdIn("2021", public),
				older,
				answering(
					"shop/a",
					bound+`, exportTo: [istio-system]`,
					"/2",
				),
				answering("shop/b", `gateways: [public, older]`, "/1"),
			},
			inOrder,
			nil,
		},
		{"an empty prefix keeps its place", lines{public, answering("shop/a", bound, ""), answering("shop/b", bound, "/2")},
			lines{"80 shop.test -> 200", inOrder[1]}, nil},
		{
			"a dotted Gateway name",
			lines{public, answering("other/a", `gateways: [public.shop.cluster.local]`, "/1")},
			inOrder[:1],
			nil,
		},
	})
}
