package lab

// HangUp has the backend close each HTTP/1 connection after one answer, so that every request needs a new handshake.
// Call it before the backend gets requests: it also closes the idle connections, which a proxy may be about to use.
func (b *Backend) HangUp() { b.server.SetKeepAlivesEnabled(false) }
