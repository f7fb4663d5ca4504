package cluster

import (
	"fmt"
	"time"

	"postweir/internal/alert"
	"postweir/internal/limit"
)

const (
	// alertAbsentAfter leaves time for a restart.
	alertAbsentAfter = time.Minute
	lossSubject      = "data lost"
	lossAlertLasts   = time.Minute
)

// hostAlerts raises and clears the alerts about other hosts and lost data.
type hostAlerts struct {
	board *alert.Board
	// raised has each message, by its subject.
	raised map[string]string
}

// update gives the others time to report after this host has joined.
func (a *hostAlerts) update(list hostList, joined micros) {
	troubles := map[string]string{}
	for index, host := range list.hosts {
		if index != list.place.index && list.now > host.Seen.add(alertAbsentAfter) && list.now > joined.add(absentAfter) {
			troubles["host "+host.ID] = fmt.Sprintf("the host %s has not reported to Redis for over %s, and its share of the ceiling is set aside. "+
				"If it is gone for good, run: postweir redis retire %s", host.Name, limit.FormatDuration(alertAbsentAfter), host.ID)
		}
	}
	if list.now < list.lost.add(lossAlertLasts) {
		troubles[lossSubject] = "Redis has lost data; each host keeps to its share of every limit for one window of that limit"
	}
	for subject := range a.raised {
		if troubles[subject] != "" {
			continue
		}
		message := "the absent host is back, or was retired"
		if subject == lossSubject {
			message = "Redis has kept its data for a minute; limits with a longer window are still divided into shares"
		}
		a.board.Clear(alert.RedisUnreachable, subject, message)
	}
	for subject, message := range troubles {
		a.board.Raise(alert.RedisUnreachable, subject, message)
	}
	a.raised = troubles
}
