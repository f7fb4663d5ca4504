package daemon

import (
	"errors"
	"sync"
	"sync/atomic"

	"postweir/digest"
	"postweir/internal/cluster"
	"postweir/internal/config"
	"postweir/internal/daemon/parts"
	"postweir/internal/daemon/status"
	"postweir/logwatch"
)

// LoadConfig reads and checks all that serve, check and a reload need.
func LoadConfig(file string) (*config.Config, []string, error) {
	cfg, err := config.Load(file)
	if err != nil {
		return nil, nil, err
	}
	warnings, err := cfg.ReadSite()
	if err != nil {
		return nil, nil, err
	}
	// Only the parts can find a bad template, certificate or rule file.
	_, err = logwatch.NewClassifier(cfg.Postfix.ReplyRules)
	return cfg, warnings, errors.Join(err, digest.Check(cfg), cluster.Check(cfg.Redis))
}

// reloader holds the configuration that is in force, and replaces it.
type reloader struct {
	file  string
	parts *parts.Parts

	current atomic.Pointer[config.Config]
	mu      sync.Mutex // one reload at a time
}

func (r *reloader) reload() ([]string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	next, warnings, err := LoadConfig(r.file)
	if err == nil {
		for _, key := range next.KeepFixed(r.current.Load()) {
			warnings = append(warnings, key+" changes only with a restart, and keeps its old value until then")
		}
		err = r.parts.Engine.Check(next) // refuses what the running engine could not honour
	}
	if err != nil {
		r.parts.Log.Error("the new configuration is refused, and the old one stays", "error", err)
		return nil, err
	}
	r.current.Store(next)
	// These parts keep something that they have worked out from the configuration.
	r.parts.Mailer.Reconsider("")
	if r.parts.Watcher != nil {
		if err := r.parts.Watcher.ReloadRules(); err != nil {
			warnings = append(warnings, err.Error())
		}
	}
	for _, warning := range warnings {
		r.parts.Log.Warn(warning)
	}
	r.parts.Log.Info("configuration reloaded", "mode", status.Mode(next), "ceiling", next.Policy.Global.String(), "ceiling_from", next.Policy.GlobalSource)
	return warnings, nil
}
