package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"

	"postweir/internal/config"
	"postweir/internal/control"
	"postweir/internal/daemon/parts"
	"postweir/internal/email"
	"postweir/internal/prefs"
)

// PrefsRequest names a person, and what to change.
type PrefsRequest struct {
	Address email.Address
	Edit    prefs.Edit
}

// The tasks of `postweir prefs`.
var (
	PrefsGet = personTask("/prefs/get", func(*prefs.Store, PrefsRequest) error { return nil })
	PrefsSet = personTask("/prefs/set", func(store *prefs.Store, r PrefsRequest) error {
		if r.Edit.IsEmpty() {
			return errors.New("give at least one of --frequency, --at, --day, --zone, --quiet and --language")
		}
		return store.Apply(r.Address, prefs.FromCommand, r.Edit)
	})
	PrefsDelete = personTask("/prefs/delete", func(store *prefs.Store, r PrefsRequest) error {
		return store.Delete(r.Address, prefs.FromCommand, r.Edit.Scope)
	})
	PrefsLink = Task[prefs.Link, prefs.URLs]{"/prefs/link", openPrefs,
		func(_ context.Context, p *parts.Parts, link prefs.Link) (prefs.URLs, error) {
			return p.Preferences.Links.Mint(link)
		}}
	PrefsRotate = Task[bool, control.None]{"/prefs/rotate-key", openPrefs,
		func(_ context.Context, p *parts.Parts, revokeOld bool) (control.None, error) {
			return control.None{}, p.Preferences.Links.RotateKey(revokeOld)
		}}

	exporters = map[string]func(*prefs.Transfer, io.Writer) error{"csv": (*prefs.Transfer).ExportCSV, "jsonl": (*prefs.Transfer).ExportJSONLines}
)

const (
	prefsImportPath = "/prefs/import"
	prefsExportPath = "/prefs/export/"
)

// personTask answers with the person as they are after the change.
func personTask(route control.Route[PrefsRequest, prefs.Person], change func(*prefs.Store, PrefsRequest) error) Task[PrefsRequest, prefs.Person] {
	return Task[PrefsRequest, prefs.Person]{route, openPrefs, func(_ context.Context, p *parts.Parts, r PrefsRequest) (prefs.Person, error) {
		if err := change(p.Preferences, r); err != nil {
			return prefs.Person{}, err
		}
		return p.Preferences.Describe(r.Address)
	}}
}

func servePrefs(mux *http.ServeMux, p *parts.Parts) {
	PrefsGet.handle(mux, p)
	PrefsSet.handle(mux, p)
	PrefsDelete.handle(mux, p)
	PrefsLink.handle(mux, p)
	PrefsRotate.handle(mux, p)
	mux.HandleFunc("POST "+prefsImportPath, func(w http.ResponseWriter, r *http.Request) {
		imported, err := p.Preferences.Transfer.Import(r.Context(), r.Body)
		if err != nil {
			_, _ = io.Copy(io.Discard, io.LimitReader(r.Body, prefs.MaxImportSize)) // or the command sees only a broken pipe
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
			return
		}
		_ = json.NewEncoder(w).Encode(imported) // the command sees a broken answer
	})
	for format, export := range exporters {
		mux.HandleFunc("POST "+prefsExportPath+format, func(w http.ResponseWriter, _ *http.Request) {
			if err := export(p.Preferences.Transfer, w); err != nil {
				slog.Warn("an export of the preferences was cut short", "error", err)
				panic(http.ErrAbortHandler) // so that the command does not take a part for the whole
			}
		})
	}
}

// ImportPrefs applies a file of preferences.
func ImportPrefs(ctx context.Context, cfg *config.Config, file io.Reader) (imported prefs.Imported, _ error) {
	answer, err := control.Stream(ctx, cfg.StateDir, prefsImportPath, io.NopCloser(file))
	if errors.Is(err, control.ErrNoDaemon) {
		err = openPrefs(ctx, cfg, func(p *parts.Parts) (err error) {
			imported, err = p.Preferences.Transfer.Import(ctx, file)
			return err
		})
		return imported, err
	} else if err != nil {
		return imported, err
	}
	defer answer.Close()
	err = json.NewDecoder(answer).Decode(&imported)
	return imported, err
}

// ExportPrefs writes all preferences as "csv" or "jsonl".
func ExportPrefs(ctx context.Context, cfg *config.Config, out io.Writer, format string) error {
	if exporters[format] == nil {
		return fmt.Errorf("--format is %q: use csv or jsonl", format)
	}
	answer, err := control.Stream(ctx, cfg.StateDir, prefsExportPath+format, nil)
	if errors.Is(err, control.ErrNoDaemon) {
		return openPrefs(ctx, cfg, func(p *parts.Parts) error { return exporters[format](p.Preferences.Transfer, out) })
	} else if err != nil {
		return err
	}
	defer answer.Close()
	if _, err := io.Copy(out, answer); err != nil {
		return fmt.Errorf("the export is not complete: %w", err)
	}
	return nil
}
