package logwatch

import (
	"encoding/json"
	"strings"
)

// jsonText is a field of a log shipper's record. The journal writes text that
// is not UTF-8 as an array of bytes. A value of any other type is left empty,
// since one shipper's "log" is the line and another's is an object.
type jsonText string

func (t *jsonText) UnmarshalJSON(data []byte) error {
	var text string
	var raw []byte
	if json.Unmarshal(data, &text) != nil && json.Unmarshal(data, &raw) == nil {
		text = string(raw)
	}
	*t = jsonText(text)
	return nil
}

// journalRecord holds the fields of systemd.journal-fields(7) that we read.
type journalRecord struct {
	Message      jsonText `json:"MESSAGE"`
	Identifier   jsonText `json:"SYSLOG_IDENTIFIER"`
	SyslogPID    jsonText `json:"SYSLOG_PID"`
	PID          jsonText `json:"_PID"`
	Microseconds jsonText `json:"__REALTIME_TIMESTAMP"`
}

// add takes one NAME=value line of journalctl's export format.
func (r *journalRecord) add(line string) bool {
	i := 0
	for i < len(line) && (line[i] == '_' || line[i]-'A' < 26 || (i > 0 && isDecimal(line[i]))) {
		i++
	}
	if i == 0 || i == len(line) || line[i] != '=' {
		return false
	}
	value := jsonText(strings.Clone(line[i+1:]))
	switch line[:i] {
	case "MESSAGE":
		r.Message = value
	case "SYSLOG_IDENTIFIER":
		r.Identifier = value
	case "SYSLOG_PID":
		r.SyslogPID = value
	case "_PID":
		r.PID = value
	case "__REALTIME_TIMESTAMP":
		r.Microseconds = value
	}
	return true
}

// jsonRecord holds the fields in which log shippers put a line, its tag and its time.
type jsonRecord struct {
	journalRecord
	Text      jsonText `json:"message"`
	Msg       jsonText `json:"msg"`
	Log       jsonText `json:"log"`
	Tag       jsonText `json:"tag"`
	SyslogTag jsonText `json:"syslogtag"`
	Program   jsonText `json:"program"`
	Time      jsonText `json:"time"`
	Shipped   jsonText `json:"@timestamp"`
	Timestamp jsonText `json:"timestamp"`
}
