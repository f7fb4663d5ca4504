package control

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"postweir/internal/wake"
)

// ErrSilent means that the daemon's process exists, but is stopped or hung.
var ErrSilent = errors.New("postweir serve is running but does not answer: restart it (systemctl restart postweir). " +
	"If it wakes up first, it may still carry out this command")

const (
	pingPath = "/ping"
	// A call has no time limit, since a backup or a big release does real work. It
	// is given up when a ping, sent every pingInterval meanwhile, gets no answer.
	pingInterval = time.Second
	// MaxSilence leaves a command time to start and to end within ten seconds.
	MaxSilence = 7 * time.Second
)

// HandlePing answers a waiting command whenever alive returns.
func HandlePing(mux *http.ServeMux, alive func()) {
	mux.HandleFunc("POST "+pingPath, func(http.ResponseWriter, *http.Request) { alive() })
}

// awaitSilence is true when the daemon has gone silent, and false when ctx ends.
func awaitSilence(ctx context.Context, client *http.Client) bool {
	for wake.Sleep(ctx, pingInterval) {
		limited, cancel := context.WithTimeout(ctx, MaxSilence)
		// Any answer will do, and a daemon that has died breaks the call itself.
		if response, err := post(limited, client, pingPath, nil); err == nil {
			_ = response.Body.Close()
		}
		silent := ctx.Err() == nil && limited.Err() != nil
		cancel()
		if silent {
			return true
		}
	}
	return false
}

// watchedBody ends the pings when it is closed.
type watchedBody struct {
	io.ReadCloser
	stop context.CancelCauseFunc
}

func (b watchedBody) Close() error {
	defer b.stop(nil)
	return b.ReadCloser.Close()
}

func post(ctx context.Context, client *http.Client, path string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://postweir"+path, body)
	if err != nil {
		return nil, err
	}
	return client.Do(request)
}
