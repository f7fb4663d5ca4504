// Package control carries the operator's commands to the running daemon, as
// JSON over HTTP on a unix socket in the state directory. Whoever can open that
// socket is trusted. The routes are private to one version of the program.
//
// With no daemon a call fails at once with ErrNoDaemon; it never waits on a
// database's lock. With a stopped or hung one it fails with ErrSilent within ten
// seconds, however long the call had been running.
package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"

	"postweir/internal/socket"
)

// ErrNoDaemon means that nothing listens on the state directory's socket.
var ErrNoDaemon = errors.New("postweir serve is not running")

const maxRequestSize = 512 << 20

// None is the request or the answer of a route that needs none.
type None struct{}

// Route ties a path, such as "/digest/list", to the types that travel on it.
type Route[Request, Answer any] string

func socketPath(stateDir string) string { return filepath.Join(stateDir, "control.sock") }

// Listen opens the daemon's end.
func Listen(stateDir string) (net.Listener, error) {
	return socket.Listen("unix", socketPath(stateDir), 0o600)
}

// Handle serves the route. The text of an error reaches the caller.
func (r Route[Request, Answer]) Handle(mux *http.ServeMux, serve func(context.Context, Request) (Answer, error)) {
	mux.HandleFunc("POST "+string(r), func(w http.ResponseWriter, call *http.Request) {
		var request Request
		if err := json.NewDecoder(http.MaxBytesReader(w, call.Body, maxRequestSize)).Decode(&request); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		answer, err := serve(call.Context(), request)
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
			return
		}
		_ = json.NewEncoder(w).Encode(answer) // the caller sees a broken answer
	})
}

// Call asks the daemon that uses stateDir.
func (r Route[Request, Answer]) Call(ctx context.Context, stateDir string, request Request) (answer Answer, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return answer, err
	}
	reply, err := Stream(ctx, stateDir, string(r), bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	defer reply.Close()
	err = json.NewDecoder(reply).Decode(&answer)
	return answer, err
}

// Stream posts to a plain handler, for a request or an answer too big to hold as one value.
func Stream(ctx context.Context, stateDir, path string, body io.Reader) (io.ReadCloser, error) {
	return stream(ctx, stateDir, path, body, func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socketPath(stateDir))
	})
}

func stream(ctx context.Context, stateDir, path string, body io.Reader, dial func(context.Context, string, string) (net.Conn, error)) (io.ReadCloser, error) {
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: dial}}
	ctx, stop := context.WithCancelCause(ctx)
	go func() {
		if awaitSilence(ctx, client) {
			stop(ErrSilent)
		}
	}()
	response, err := post(ctx, client, path, body)
	if err == nil && response.StatusCode == http.StatusOK {
		return watchedBody{response.Body, stop}, nil
	}
	defer stop(nil)
	switch {
	case errors.Is(context.Cause(ctx), ErrSilent):
		return nil, ErrSilent
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return nil, fmt.Errorf("%w with the state directory %s: start it, or name its file with --config", ErrNoDaemon, stateDir)
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("cannot open %s: run this as root or as the daemon's user", socketPath(stateDir))
	case err != nil:
		return nil, fmt.Errorf("the daemon did not answer: %w", err)
	}
	defer response.Body.Close()
	message, _ := io.ReadAll(response.Body)
	if response.StatusCode == http.StatusNotFound {
		return nil, errors.New("the daemon does not offer this: that part is switched off, or it runs an older version")
	}
	return nil, errors.New(strings.TrimSpace(string(message)))
}
