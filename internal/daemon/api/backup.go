package api

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"postweir/internal/control"
	"postweir/internal/daemon/parts"
	"postweir/internal/history"
	"postweir/internal/store"
)

// backupPath answers with a tar stream, since the daemon's sandbox cannot write where the operator wants the copy.
const backupPath = "/backup"

const backupScratch = "backup-in-progress-*"

// Backup copies the databases into a new folder, whether the daemon runs or not.
func Backup(ctx context.Context, stateDir, folder string) error {
	if held, _ := os.ReadDir(folder); len(held) > 0 {
		return fmt.Errorf("%s is not empty: name a new folder", folder)
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	err := backUpLive(ctx, stateDir, folder)
	if errors.Is(err, control.ErrNoDaemon) {
		err = EachDatabase(stateDir, func(path string) error { return store.SnapshotFile(path, filepath.Join(folder, filepath.Base(path))) })
	}
	if err != nil {
		// Part of a backup must not be taken for a whole one.
		_ = EachDatabase(folder, os.Remove)
		return fmt.Errorf("no backup was made: %w", err)
	}
	return nil
}

func backUpLive(ctx context.Context, stateDir, folder string) error {
	stream, err := control.Stream(ctx, stateDir, backupPath, nil)
	if err != nil {
		return err
	}
	defer stream.Close()
	for archive := tar.NewReader(stream); ; {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		file, err := os.OpenFile(filepath.Join(folder, filepath.Base(entry.Name)), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, archive)
		if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
			return err
		}
	}
}

// RemoveBackupScratch deletes the copies of a backup that a crash cut short.
func RemoveBackupScratch(stateDir string) error {
	left, _ := filepath.Glob(filepath.Join(stateDir, backupScratch))
	for _, scratch := range left {
		if err := os.RemoveAll(scratch); err != nil {
			return err
		}
	}
	return nil
}

// serveBackup copies to disk first: a slow reader would otherwise keep a
// transaction open, and with it the spool from growing.
func serveBackup(mux *http.ServeMux, p *parts.Parts) {
	mux.HandleFunc("POST "+backupPath, func(w http.ResponseWriter, _ *http.Request) {
		if file, ok := p.History.(*history.File); ok {
			file.Flush()
		}
		scratch, err := os.MkdirTemp(p.Config().StateDir, backupScratch)
		defer os.RemoveAll(scratch)
		for _, db := range p.Stores {
			if err == nil {
				err = db.Snapshot(filepath.Join(scratch, db.Name()))
			}
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		if archive := tar.NewWriter(w); archive.AddFS(os.DirFS(scratch)) != nil || archive.Close() != nil {
			panic(http.ErrAbortHandler) // the only way to tell the client that the stream is short
		}
	})
}

// EachDatabase visits the database files in a folder. Having none is an error.
func EachDatabase(dir string, visit func(path string) error) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(entry os.DirEntry) bool { return filepath.Ext(entry.Name()) != ".db" })
	if len(entries) == 0 {
		return fmt.Errorf("there is no database in %s", dir)
	}
	for _, entry := range entries {
		if err := visit(filepath.Join(dir, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}
