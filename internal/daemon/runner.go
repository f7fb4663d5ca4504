package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"postweir/internal/config"
	"postweir/internal/socket"
)

// runner starts the daemon's background jobs and servers, and stops and closes everything in reverse order.
type runner struct {
	// jobs begin once every part is open.
	jobs []func(context.Context)
	undo []func() error
}

func (r *runner) atClose(undo func() error) { r.undo = append(r.undo, undo) }

// run adds a job, which works until its context ends.
func (r *runner) run(job func(context.Context)) { r.jobs = append(r.jobs, job) }

func (r *runner) startJobs() {
	for _, job := range r.jobs {
		r.start(job)
	}
}

func (r *runner) start(job func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { job(ctx) })
	r.atClose(func() error {
		cancel()
		running.Wait()
		return nil
	})
}

func (r *runner) serveOn(listener net.Listener, serve func(context.Context, net.Listener)) {
	r.atClose(listener.Close)
	r.run(func(ctx context.Context) { serve(ctx, listener) })
}

func (r *runner) close() (failed error) {
	for _, undo := range slices.Backward(r.undo) {
		if err := undo(); !errors.Is(err, net.ErrClosed) {
			failed = errors.Join(failed, err)
		}
	}
	return failed
}

// listen opens the socket that a configuration key names, unless it is switched off.
func (r *runner) listen(cfg *config.Config, key string, endpoint config.Endpoint, serve func(context.Context, net.Listener)) error {
	if endpoint == "" {
		return nil
	}
	network, address, err := cfg.Socket(endpoint)
	var listener net.Listener
	if err == nil {
		// Postfix connects as its own user. As with a loopback port, any local user
		// can too, unless the socket's folder keeps them out.
		listener, err = socket.Listen(network, address, 0o666)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	r.serveOn(listener, serve)
	return nil
}

// listenHTTP is listen for a HOST:PORT that serves the web.
func (r *runner) listenHTTP(cfg *config.Config, key, address string, handler http.Handler) error {
	const timeout = 30 * time.Second
	server := &http.Server{Handler: handler, ReadTimeout: timeout, WriteTimeout: timeout, MaxHeaderBytes: 64 << 10}
	return r.listen(cfg, key, config.Endpoint(address), serveHTTP(server))
}

func serveHTTP(server *http.Server) func(context.Context, net.Listener) {
	return func(ctx context.Context, listener net.Listener) {
		server.BaseContext = func(net.Listener) context.Context { return ctx }
		go func() { _ = server.Serve(listener) }() // it retries a failed accept by itself
		<-ctx.Done()
		grace, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		if server.Shutdown(grace) != nil {
			_ = server.Close()
		}
	}
}
