package check

import (
	"regexp"
	"slices"
	"strings"

	"postweir/internal/postfix"
)

// introduced gives the first version of Postfix with each young parameter that a fix may name.
var introduced = map[string]postfix.Version{
	"smtpd_relay_before_recipient_restrictions": {3, 6},
	"maillog_file":                      {3, 4},
	postfix.TransportDelay:              {3, 1},
	"smtp_connection_reuse_count_limit": {2, 11},
}

// siteVersion goes by the log, else by this machine's Postfix, which
// compatibility_level may show to be older than the site's. It is zero if unknown.
func siteVersion(site *siteFacts, log *logFacts) postfix.Version {
	if log.version != (postfix.Version{}) || site.conf == nil {
		return log.version
	}
	installed, level := postfix.InstalledVersion(), postfix.ParseVersion(site.conf.Value("compatibility_level"))
	// Below 3.6 a level is no version, and people write 9999 to mean the latest.
	if !site.conf.Installed() && installed != (postfix.Version{}) && installed.Before(level) && level[0] == 3 {
		return level
	}
	return installed
}

// alternatives matches what stands between the ways of a fix.
var alternatives = regexp.MustCompile(`\. |,? or (?:pace|have|say) `)

// fitAdvice takes out of each fix the ways that need a newer Postfix than the site's.
func fitAdvice(site *siteFacts, log *logFacts, out *report) {
	for i := range out.findings {
		f := &out.findings[i]
		for name, since := range introduced {
			at := strings.Index(f.Fix, name)
			if at < 0 {
				continue
			}
			if version := siteVersion(site, log); version == (postfix.Version{}) || !version.Before(since) {
				continue
			}
			starts := slices.DeleteFunc(alternatives.FindAllStringIndex(f.Fix, -1), func(found []int) bool { return found[0] > at })
			if len(starts) > 0 {
				f.Fix = f.Fix[:starts[len(starts)-1][0]] + "."
			} else {
				f.Fix = "The setting that mends this came with Postfix " + since.String() + ": upgrade when you can."
			}
		}
	}
}
