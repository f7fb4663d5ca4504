package postfix

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// folder is where main.cf lies, with the tables that have been read from it.
type folder struct {
	Dir string

	mu     sync.Mutex
	tables map[string]*Table
}

// MainFile is the path of main.cf.
func (f *folder) MainFile() string { return filepath.Join(f.Dir, "main.cf") }

// MasterFile is the path of master.cf.
func (f *folder) MasterFile() string { return filepath.Join(f.Dir, "master.cf") }

// Installed reports whether the folder is where a system keeps Postfix's
// configuration. Any other may be a copy from another machine.
func (f *folder) Installed() bool {
	return strings.HasPrefix(f.Dir, "/etc/") || strings.HasPrefix(f.Dir, "/usr/local/etc/")
}

// Holds reports whether a path is inside the folder.
func (f *folder) Holds(path string) bool {
	return strings.HasPrefix(path, f.Dir+string(filepath.Separator))
}

// dirAsWord is $config_directory. A copy may lie in a folder whose name would
// be cut in two as an item of a list; Locate undoes the change.
func (f *folder) dirAsWord() string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune(separators+"{}", r) {
			return '_'
		}
		return r
	}, f.Dir)
}

// Locate finds a file that the configuration names. A copied folder still says
// /etc/postfix/transport, and then its own "transport" is the one that is meant.
func (f *folder) Locate(path string) string {
	if !filepath.IsAbs(path) {
		return filepath.Join(f.Dir, path)
	}
	path = filepath.Clean(path)
	if rest, found := strings.CutPrefix(path, f.dirAsWord()+"/"); found {
		return filepath.Join(f.Dir, rest)
	}
	if f.Installed() || f.Holds(path) {
		return path
	}
	for rest, more := path, true; more; _, rest, more = strings.Cut(rest, "/") {
		for _, ending := range []string{"", ".db", ".lmdb", ".cdb"} {
			if info, err := os.Stat(filepath.Join(f.Dir, rest+ending)); err == nil && !info.IsDir() {
				return filepath.Join(f.Dir, rest)
			}
		}
	}
	return path
}

// Table reads "type:name" once. It is never nil: see its Err.
func (f *folder) Table(spec string) *Table {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tables[spec] == nil {
		f.tables[spec] = readTable(spec, f.Locate)
	}
	return f.tables[spec]
}

// defaultTableType is default_database_type where main.cf does not set it. That
// depends on how Postfix was built, so for a copied folder its built tables tell.
func (f *folder) defaultTableType() string {
	installed := cmp.Or(installedDefaults()["default_database_type"], "hash")
	if f.Installed() {
		return installed
	}
	files, _ := os.ReadDir(f.Dir)
	// A site that has moved to lmdb often still has its old .db files.
	for _, kind := range []string{"lmdb", installed, "cdb", "hash"} {
		if slices.ContainsFunc(files, func(file os.DirEntry) bool { return filepath.Ext(file.Name()) == indexFiles[kind] }) {
			return kind
		}
	}
	return installed
}
