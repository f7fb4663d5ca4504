package holds

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"postweir/internal/maillog"
	"postweir/internal/postfix"
)

// reloadMarker is an empty file in the state directory. Its modification time is
// when Postfix began to use today's files. Losing it costs only caution.
const reloadMarker = "postfix-reloaded"

// Proof keeps the answer of findOtherHolder current, and knows since when Postfix
// has been running with the files that it rests on. It is safe for concurrent use.
//
// It goes by a file's change time (ctime), which no program can set back. So it
// also notices a table that was changed and then restored.
type Proof struct {
	configDir, marker string
	ours              Hooks

	mu      sync.Mutex
	reading reading
	// loaded is Postfix's first start or reload after the last edit, if one is known.
	loaded time.Time
}

// reading is what one look at the configuration found.
type reading struct {
	at      time.Time
	setting string
	pidFile string
	files   []watchedFile
}

type watchedFile struct {
	path    string
	changed time.Time
	// needsReload is false for a table's index, which Postfix opens again by itself.
	needsReload bool
}

// Verdict is what the configuration proves at one moment.
type Verdict struct {
	// Setting names what else could hold mail, or why that cannot be told. It is "" if nothing can.
	Setting string
	// Since is when that configuration came into force.
	Since time.Time
}

// OtherHolder is "" if only postweir can have held a message, and otherwise says
// why not. It needs the start of the message's SMTP session and not its arrival,
// since a reload leaves an open session with the old configuration.
func (v Verdict) OtherHolder(sessionBegan time.Time) string {
	if v.Setting == "" && !sessionBegan.After(v.Since) {
		return "Postfix's configuration has changed since the message came"
	}
	return v.Setting
}

// NewProof reads nothing until it is used.
func NewProof(configDir, stateDir string, ours Hooks) *Proof {
	p := &Proof{configDir: configDir, marker: filepath.Join(stateDir, reloadMarker), ours: ours}
	if info, err := os.Stat(p.marker); err == nil {
		p.loaded = info.ModTime()
	}
	return p
}

// Note takes in a log line, to learn when Postfix was reloaded.
func (p *Proof) Note(ctx context.Context, line *maillog.Event) {
	if line.Kind != maillog.Started || line.Time.After(time.Now()) {
		return
	}
	// Several instances may share one log.
	_, dir, _ := strings.Cut(line.Text, ", configuration ")
	if sameFolder(strings.TrimSpace(dir), p.configDir) {
		p.verdict(ctx, line.Time)
	}
}

// Check costs two stat calls for each file, and reads them only if one has
// changed. Call it once for a batch of messages, after they have come.
func (p *Proof) Check(ctx context.Context) Verdict { return p.verdict(ctx, time.Time{}) }

func (p *Proof) verdict(ctx context.Context, reloaded time.Time) Verdict {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.reading.isCurrent() {
		p.reading = read(ctx, p.configDir, p.ours)
	}
	var lastEdit watchedFile
	for _, file := range p.reading.files {
		if file.needsReload && file.changed.After(lastEdit.changed) {
			lastEdit = file
		}
	}
	if info, err := os.Stat(p.reading.pidFile); err == nil {
		p.noteLoad(info.ModTime(), lastEdit.changed)
	}
	p.noteLoad(reloaded, lastEdit.changed)

	v := Verdict{Setting: p.reading.setting, Since: p.loaded}
	for _, file := range p.reading.files {
		if file.changed.After(v.Since) {
			v.Since = file.changed
		}
	}
	if v.Setting == "" && p.loaded.Before(lastEdit.changed) {
		v.Setting = fmt.Sprintf("%s was changed, and no `postfix reload` has been seen since", lastEdit.path)
	}
	return v
}

// noteLoad keeps only the first load after an edit, since later ones change nothing.
func (p *Proof) noteLoad(at, lastEdit time.Time) {
	if !p.loaded.Before(lastEdit) || at.Before(lastEdit) {
		return
	}
	p.loaded = at
	if os.WriteFile(p.marker, nil, 0o600) == nil && os.Chtimes(p.marker, at, at) != nil {
		_ = os.Remove(p.marker) // it must not vouch for a later time
	}
}

func read(ctx context.Context, configDir string, ours Hooks) reading {
	r := reading{at: time.Now()}
	watch := func(path string, needsReload bool) {
		r.files = append(r.files, watchedFile{path, changedAt(path), needsReload})
	}
	site, err := postfix.Load(configDir)
	if err != nil {
		r.setting = err.Error()
		return r
	}
	setting, tables := findOtherHolder(ctx, site, ours)
	r.setting, r.pidFile = setting, filepath.Join(site.Value("queue_directory"), "pid", "master.pid")
	watch(site.MainFile(), true)
	watch(site.MasterFile(), true)
	for _, table := range tables {
		index := table.IndexFile()
		if index != "" {
			// proxymap(8) keeps a table open for as long as it has clients.
			watch(index, strings.HasPrefix(table.Spec, "proxy:"))
		}
		if table.Path != "" && (index == "" || table.Type == "cdb") {
			watch(table.Path, index == "")
		}
	}
	return r
}

// isCurrent is false if a file has changed since the reading, or may have changed
// during it. A holder is looked for again now and then, since the cause may have
// been passing, such as a postmap that could not be started.
func (r reading) isCurrent() bool {
	const clockTick, lookAgain = 20 * time.Millisecond, 5 * time.Minute
	for _, file := range r.files {
		if !changedAt(file.path).Equal(file.changed) || file.changed.After(r.at.Add(-clockTick)) {
			return false
		}
	}
	return len(r.files) > 0 && (r.setting == "" || time.Since(r.at) < lookAgain)
}

func sameFolder(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
