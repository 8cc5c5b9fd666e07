package lab

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"
)

// StartLostBackend gives an address that drops each new connection's first packet, like a pod's on a lost node.
// It is a socket that accepts nothing, and whose queue is full.
func StartLostBackend(t T, version string) *Backend {
	t.Helper()
	ip := IP(t)
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	must(t, err)
	syscall.CloseOnExec(socket)
	t.Cleanup(func() { _ = syscall.Close(socket) })
	must(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: netip.MustParseAddr(ip).As4(), Port: Port}))
	must(t, syscall.Listen(socket, 0))
	for {
		conn, err := net.DialTimeout("tcp", fmt.Sprint(ip, ":", Port), 200*time.Millisecond)
		if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
			return &Backend{Name: "lost", Version: version, IP: ip, Ports: []int{Port}}
		}
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
	}
}
