// Package setup works out how to wire postweir into an existing Postfix, makes
// those changes with postconf, and takes them out again.
//
// Planning changes nothing. Apply saves main.cf and master.cf first, and puts
// them back if any step fails. No change alters which mail Postfix accepts.
package setup

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Failure is what Postfix does with mail while postweir is down.
type Failure string

// The choices.
const (
	Accept   Failure = "accept"
	Tempfail Failure = "tempfail"
)

// Options describes the wiring that is wanted.
type Options struct {
	// Milter and Policy are where postweir listens; "" leaves that hook out.
	Milter, Policy string
	// OnFailure is "" to keep the choice of an earlier setup, or else Accept.
	OnFailure Failure
	// NoRelayOrder is set for Postfix before 3.6, which cannot be told to run its relay list first.
	NoRelayOrder bool
	// KeepLongIDs leaves enable_long_queue_ids for a later Unwire. Once it is off,
	// a reload renames every queue file, and no ticket names its message any more.
	KeepLongIDs bool
}

// Plan is what must change, and what the operator should know.
type Plan struct {
	Changes   []Change
	Notes     []string
	OnFailure Failure
	// Sendmail tells whether mail from sendmail will pass the milter.
	Sendmail bool

	// record is saved by Apply. It is nil once nothing is left to undo.
	record *record
}

const (
	// folder is beside main.cf rather than in the state directory, because root
	// acts on what it holds and the daemon's user must not be able to write it.
	folder        = "postweir-setup"
	recordFile    = "changes.json"
	recordVersion = 1
)

// record lists what Apply changed, with the values from before postweir, for Unwire.
type record struct {
	Version   int      `json:"version"`
	Sockets   sockets  `json:"sockets"`
	OnFailure Failure  `json:"on_failure"`
	Changes   []Change `json:"changes"`
}

func recordPath(dir string) string { return filepath.Join(dir, folder, recordFile) }

func readRecord(dir string) (r record, err error) {
	text, err := os.ReadFile(recordPath(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	} else if err != nil {
		return r, err
	}
	if err := json.Unmarshal(text, &r); err != nil {
		return r, fmt.Errorf("%s is damaged (%w): move it aside, and setup will find postweir's lines by their sockets", recordPath(dir), err)
	}
	if r.Version > recordVersion {
		return r, fmt.Errorf("%s was written by a newer postweir: use that one", recordPath(dir))
	}
	return r, nil
}

func saveRecord(dir string, r *record) error {
	if r == nil {
		return os.RemoveAll(recordPath(dir))
	}
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	// Anyone may plan, and so read it. The backups beside it stay private.
	return errors.Join(os.Chmod(filepath.Join(dir, folder), 0o755), os.WriteFile(recordPath(dir), text, 0o644))
}
