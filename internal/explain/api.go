package explain

import (
	"net/http"
	"net/url"

	"github.com/rollout-xds/rollout-xds/internal/admin"
)

// Query is the request as admin.ExplainRoute takes it.
func (r Request) Query() url.Values {
	return url.Values{"url": {r.URL}, "method": {r.Method}, "header": r.Headers}
}

func requestFromQuery(query url.Values) Request {
	return Request{Method: query.Get("method"), URL: query.Get("url"), Headers: query["header"]}
}

// Mount lets the admin API explain what the server serves now.
func Mount(api *admin.Server, server Server) {
	api.Handle(admin.ExplainRoute, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !server.Ready() {
			admin.WriteError(w, http.StatusServiceUnavailable, "this replica is not in sync with its source of objects")
			return
		}
		explanation, err := Follow(server, requestFromQuery(r.URL.Query()))
		if err != nil {
			admin.WriteError(w, http.StatusBadRequest, err.Error())
			return
		}
		admin.WriteJSON(w, explanation)
	}))
}
