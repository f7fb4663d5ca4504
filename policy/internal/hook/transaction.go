package hook

import (
	"hash/maphash"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"postweir/internal/email"
	"postweir/policy/internal/backlog"
	"postweir/policy/internal/budget"
	"postweir/policy/internal/request"
)

const (
	// Postfix repeats a request that timed out, after 100s by default, so the
	// latest transactions are remembered.
	maxTransactions = 30_000
	// Short queue ids are used again, so a charge older than this is never given back.
	longestTransaction = 20 * time.Minute
	// maxRemembered is ample for the 1,000 recipients of smtpd_recipient_limit.
	maxRemembered = 10_000
)

// transaction is what the hook has admitted of one message.
type transaction struct {
	mu sync.Mutex
	// admitted holds hashes of its recipients and of the gates that they went
	// through, so that it is small and names nobody.
	admitted []uint64
	receipts []budget.Receipt
	charged  time.Time
	// ended is set once Postfix has the whole message.
	ended bool

	// Most messages have one recipient. With room for that here, the garbage
	// collector has half as many objects to visit.
	firstAdmitted [5]uint64
	firstReceipt  [1]budget.Receipt
}

func newTransaction() *transaction {
	tx := new(transaction)
	tx.admitted, tx.receipts = tx.firstAdmitted[:0], tx.firstReceipt[:0]
	return tx
}

var hashSeed = maphash.MakeSeed()

func recipientHash(r *request.Request) uint64 {
	return maphash.String(hashSeed, string(email.AddressOf(r.Recipient)))
}

// wentThrough is never true of the ceiling, which stays strict.
func (tx *transaction) wentThrough(gate backlog.Gate) bool {
	return !budget.IsCeiling(gate) && slices.Contains(tx.admitted, maphash.Comparable(hashSeed, gate))
}

// counted reports whether a request asks about what is charged already. An
// address given twice is delivered once, so it counts as a repeat too.
func (tx *transaction) counted(r *request.Request) bool {
	if r.Stage == request.Recipient {
		return len(tx.admitted) > 0 && slices.Contains(tx.admitted, recipientHash(r))
	}
	tx.ended = tx.ended || r.Stage == request.EndOfMessage
	return len(tx.admitted) > 0
}

func (tx *transaction) admit(r *request.Request, gates []backlog.Gate, receipt budget.Receipt, now time.Time) {
	if len(tx.admitted) >= maxRemembered {
		return
	}
	tx.admitted = append(tx.admitted, recipientHash(r))
	for _, gate := range gates {
		tx.admitted = append(tx.admitted, maphash.Comparable(hashSeed, gate))
	}
	tx.receipts, tx.charged = append(tx.receipts, receipt), now
}

// abandon returns what is to be given back for a message that was never completed.
func (tx *transaction) abandon() []budget.Receipt {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.ended || time.Since(tx.charged) > longestTransaction {
		return nil
	}
	receipts := tx.receipts
	tx.admitted, tx.receipts = nil, nil
	return receipts
}

// transactions is shared by all connections, since a repeat comes on a new one.
type transactions struct {
	// byInstance is keyed by a hash of the instance and the client, since several
	// hosts may share one policy server.
	byInstance *lru.Cache[uint64, *transaction]
	byID       *lru.Cache[email.QueueID, *transaction]
}

func newTransactions() transactions {
	byInstance, _ := lru.New[uint64, *transaction](maxTransactions) // it fails only for a size below one
	byID, _ := lru.New[email.QueueID, *transaction](maxTransactions)
	return transactions{byInstance, byID}
}

func (ts transactions) of(r *request.Request) *transaction {
	tx := newTransaction()
	if r.Instance == "" {
		return tx
	}
	key := maphash.String(hashSeed, r.Instance) ^ maphash.Comparable(hashSeed, r.Client)
	if known, found, _ := ts.byInstance.PeekOrAdd(key, tx); found {
		tx = known
	}
	if r.QueueID != "" {
		ts.byID.Add(r.QueueID, tx)
	}
	return tx
}
