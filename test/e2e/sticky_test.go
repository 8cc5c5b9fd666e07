package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestStickyUsersOnlyMoveTowardsTheCanary(t *testing.T) {
	t.Parallel()
	// Each kind makes a user, and says which version answered their first request.
	for config, newUser := range map[string]func(*testing.T, lab.Client, int) (lab.Client, string){
		"{header: x-user}": func(_ *testing.T, c lab.Client, i int) (lab.Client, string) {
			c = c.With("x-user", fmt.Sprint("user-", i))
			return c, c.Send().Version
		},
		"{cookie: side}": func(t *testing.T, c lab.Client, _ int) (lab.Client, string) {
			first := c.With("Cookie", "inside=1").Send()
			cookie, err := http.ParseSetCookie(first.Header.Get("Set-Cookie"))
			if err != nil || cookie.Name != "side" || cookie.Value != first.Header.Get("x-request-id") {
				t.Fatalf("the first answer has the headers %v: %v", first.Header, err)
			}
			return c.With("Cookie", "inside=1; side="+cookie.Value+"; z=2"), first.Version
		},
	} {
		t.Run(config, func(t *testing.T) {
			t.Parallel()
			app := shared(
				t,
			).Namespace(t).
				Deploy(lab.Rollout{Config: "sticky: " + config, Steps: []string{lab.Weight(20), lab.Pause, lab.Weight(50), lab.Pause}})
			app.Load()
			app.SetImage("v2")
			app.AwaitPause(1)
			app.Await(lab.Split{"v1": 80, "v2": 20})

			users, first := make([]lab.Client, 400), make([]string, 400)
			for i := range users {
				users[i], first[i] = newUser(t, app.Client, i)
			}
			// visit asks twice, and so of two proxies, for each user's version.
			visit := func(want lab.Split) []string {
				t.Helper()
				versions, counts := make([]string, len(users)), lab.Counts{Versions: map[string]int{}}
				for i, user := range users {
					one, other := user.Send(), user.Send()
					if one.Version != other.Version || one.Header.Get("Set-Cookie") != "" {
						t.Fatalf("%v got %+v, then %+v", user, one, other)
					}
					versions[i] = one.Version
					counts.Versions[one.Version]++
				}
				if err := counts.Check(want); err != nil {
					t.Fatal(err)
				}
				return versions
			}
			at20 := visit(lab.Split{"v1": 80, "v2": 20})
			if !slices.Equal(first, at20) {
				t.Error("some users changed sides after their first request")
			}

			early := users[slices.Index(at20, "v2")].Load()
			app.Promote()
			app.AwaitPause(3)
			app.Await(lab.Split{"v1": 50, "v2": 50})
			for i, version := range visit(lab.Split{"v1": 50, "v2": 50}) {
				if at20[i] == "v2" && version != "v2" {
					t.Errorf("%v moved back to %s", users[i], version)
				}
			}
			if err := early.Stop().Check(lab.All("v2")); err != nil {
				t.Errorf("a user of the canary, during the step: %v", err)
			}

			app.Abort()
			app.AwaitAborted()
			app.Await(lab.All("v1"))
			visit(lab.All("v1"))
		})
	}
}
