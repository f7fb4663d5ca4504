package prefs

import (
	"log/slog"

	"go.etcd.io/bbolt"

	"postweir/internal/config"
	"postweir/internal/store"
)

var (
	entriesBucket  = []byte("entries")  // what hosts share: see Entry
	unsharedBucket = []byte("unshared") // keys of the entries that have yet to go out
	noticesBucket  = []byte("notices")  // for the webhook, by sequence number
	importBucket   = []byte("import")   // an import on its way in

	format = store.Format{File: "prefs.db", Steps: []func(*bbolt.Tx) error{
		store.Buckets(entriesBucket, unsharedBucket, noticesBucket, importBucket),
	}}
)

// database is prefs.db, with the configuration and the log that each of its users needs.
type database struct {
	config config.Live
	log    *slog.Logger
	db     *store.DB
}
