package history

import (
	"fmt"
	"io"
	"testing"
	"time"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/event"
)

func TestMemoryKeepsTheNewestAndCanForget(t *testing.T) {
	log := event.NewLog(io.Discard)
	memory := &Memory{Config: func() *config.Config { return new(config.Config) }}
	log.Subscribe(memory)
	for i := range memorySize + 2 {
		log.Record(event.Mail{Action: event.Passed, Recipient: email.Address(fmt.Sprint(i))})
	}
	if err := memory.Forget(t.Context(), "2"); err != nil {
		t.Fatal(err)
	}
	var all []email.Address
	err := memory.Scan(t.Context(), time.Time{}, func(m *event.Mail) { all = append(all, m.Recipient) })
	if err != nil || len(all) != memorySize-1 || all[0] != "3" || log.Counts()[event.Tally{Action: event.Passed}] != memorySize+2 {
		t.Errorf("%d events, from %s: %v", len(all), all[0], err)
	}
}
