package check

// Severity is how much a finding matters.
type Severity string

// The severities.
const (
	// Note is worth knowing, but nothing is broken.
	Note Severity = "note"
	// Warning is a setting that does not do what it seems to.
	Warning Severity = "warning"
	// Error stops mail, or will.
	Error Severity = "error"
)

// Rank orders severities, and is the audit's exit status: 0, 1 or 2.
func (s Severity) Rank() int {
	switch s {
	case Error:
		return 2
	case Warning:
		return 1
	}
	return 0
}

// Code names a kind of finding. Scripts rely on it; docs/findings.md lists them.
type Code string

// Finding is one thing to fix or to know. Its texts are printable, on one line.
type Finding struct {
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	// Message says what is wrong and what follows from it.
	Message string `json:"message"`
	Fix     string `json:"fix"`
	// File is empty, and Line 0, if the finding has no place.
	File string `json:"file"`
	Line int    `json:"line"`
}

// Outcome is what the traffic shows about a limit.
type Outcome string

// The outcomes.
const (
	Working    Outcome = "working"
	NotWorking Outcome = "not working"
	TooLittle  Outcome = "too little traffic"
)

// LimitProof sets one configured limit against the traffic in the log.
type LimitProof struct {
	// Limit is the parameter, such as slow_destination_rate_delay.
	Limit   string  `json:"limit"`
	Outcome Outcome `json:"outcome"`
	// Configured and Measured are rates in words, such as "30 a minute".
	// Measured is empty if no mail was under the limit.
	Configured string `json:"configured"`
	Measured   string `json:"measured"`
	// Deliveries counts what the log shows under this limit.
	Deliveries int `json:"deliveries"`
	// Evidence is a sentence that says why the outcome is what it is.
	Evidence string `json:"evidence"`
	File     string `json:"file"`
	Line     int    `json:"line"`
}
