package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// requestHeaders are a browser's, as some of Envoy's work is for each header.
const requestHeaders = "User-Agent: Mozilla/5.0 (X11; Linux x86_64)\r\n" +
	"Accept: text/html\r\n" +
	"Accept-Language: en\r\n" +
	"Accept-Encoding: gzip\r\n" +
	"Cookie: session=0123456789abcdef\r\n"

// requester keeps one Envoy busy. An Envoy that waited for each request would spend most of its CPU on
// waking up, which is the same for any config.
type requester struct {
	name          string
	envoy         *lab.Process
	address, host string
	conns         []net.Conn
	answers       []*bufio.Reader
	// cpu is Envoy's, for one request.
	cpu samples
}

func (r *requester) connect(t lab.T) {
	for range 32 {
		conn, err := net.Dial("tcp", r.address)
		check(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		r.conns = append(r.conns, conn)
		r.answers = append(r.answers, bufio.NewReader(conn))
	}
}

// sample sends at least so many requests, as fast as they are answered.
func (r *requester) sample(t lab.T, requests int) {
	before := cpuTime(r.envoy)
	sent := 0
	for sent < requests {
		sent += r.burst(t)
	}
	r.cpu = append(r.cpu, (cpuTime(r.envoy)-before)/time.Duration(sent))
}

// burst sends a request on each connection, and then reads the answers.
func (r *requester) burst(t lab.T) (sent int) {
	request := []byte("GET /cart/items?page=2 HTTP/1.1\r\nHost: " + r.host + "\r\n" + requestHeaders + "\r\n")
	for _, conn := range r.conns {
		check(t, conn.SetDeadline(time.Now().Add(lab.Patience)))
		_, err := conn.Write(request)
		check(t, err)
	}
	for _, answers := range r.answers {
		check(t, readOK(answers))
	}
	return len(r.conns)
}

func readOK(answers *bufio.Reader) error {
	resp, err := http.ReadResponse(answers, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return errors.New("Envoy answered " + resp.Status)
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}

// answerCheaply serves a fixed answer. The lab's backend, which records each request, costs more than Envoy does.
func (r *revision) answerCheaply(t lab.T) {
	r.backend.Close()
	l, err := net.Listen("tcp", fmt.Sprint(r.backend.IP, ":", lab.Port))
	check(t, err)
	server := &http.Server{
		ReadHeaderTimeout: lab.Patience,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "ok\n")
		}),
	}
	t.Cleanup(func() { _ = server.Close() })
	go func() { _ = server.Serve(l) }()
}
