// Package page serves the read-only web page. Its files hold no data, so they need no token: the
// page reads the admin API like any other client.
package page

import (
	"embed"
	"net/http"
	"path"

	"github.com/rollout-xds/rollout-xds/internal/admin"
)

//go:embed static
var files embed.FS

// policy allows the page's own files and API only. Trusted Types make the browser refuse to parse
// any string as markup, so text from a manifest stays text even if a script here has a bug.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// Mount serves the page at / and its files under /static/.
func Mount(server *admin.Server) {
	server.HandleOpen(admin.PageRoute, http.HandlerFunc(serve))
	server.HandleOpen(admin.PageFileRoute, http.HandlerFunc(serve))
}

func serve(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("file")
	if name == "" {
		name = "index.html"
	}
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "no-referrer")
	w.Header().Set("Cache-Control", "no-cache")
	http.ServeFileFS(w, r, files, path.Join("static", path.Base(name)))
}
