package store

import (
	"syscall"

	"go.etcd.io/bbolt"
)

// Unmap hands back the pages that were read so far. bbolt maps its file, so each
// would count as our memory for good, although most are read once. They stay in
// the kernel's cache, and come back when touched (madvise(2)).
func Unmap(tx *bbolt.Tx) {
	// The map neither moves nor grows before a commit. A failure only leaves the pages in.
	_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, tx.DB().Info().Data, uintptr(tx.Size()), syscall.MADV_DONTNEED)
}
