package check

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"postweir/internal/postfix"
	"postweir/internal/route"
)

func checkRouting(site *siteFacts, tr *traffic, out *report) {
	checkLimitsHaveServices(site, out)
	checkRoutesHaveServices(site, out)
	checkUnlimited(site, out)
	missed := missedSubdomains(site, tr)
	for _, t := range site.limited {
		checkRouted(site, out, t)
		if t.routed && t.Command == "smtp" {
			checkCoverage(site, tr, out, tr.byName[t.Name], missed)
		}
	}
	for _, suffix := range []string{postfix.DestinationDelay, postfix.TransportDelay} {
		name := postfix.DefaultFor(suffix)
		inherited := slices.ContainsFunc(site.limited, func(t *transport) bool { return t.routed && seconds(site.qmgr, t.Name+suffix) > 0 })
		if ordinary := site.router.Ordinary().Transport; seconds(site.qmgr, name) > 0 && !inherited && len(site.unread) == 0 {
			out.add(Warning, overriddenSetting, site.where(site.qmgr, name),
				fmt.Sprintf("%s slows no outbound mail: %s%s overrides it.", name, ordinary, suffix), "Remove one of the two.")
		}
	}
}

func checkLimitsHaveServices(site *siteFacts, out *report) {
	for _, s := range site.settings {
		name, _, ok := postfix.CutTransport(s.Name)
		if !ok || limitSuffix(s.Name) == "" || site.referenced[s.Name] || out.explained[s.Name] {
			continue
		}
		if service := site.conf.Transport(name); service != nil && service.Delivers() {
			continue
		}
		fix := fmt.Sprintf(`Add "%s unix - - n - - smtp" to master.cf, and route mail to it with transport_maps.`, name)
		if name == "transport" {
			fix = `In the manual, "transport" stands for the name of a service in master.cf. Write that name, such as smtp, in its place.`
		} else if nearest := site.conf.Nearest(s.Name); limitSuffix(nearest) != "" && levenshtein.ComputeDistance(strings.ToLower(s.Name), nearest) <= 2 {
			fix = fmt.Sprintf("Did you mean %s? If not: %s", nearest, fix)
		}
		out.explained[s.Name] = true
		out.noteUselessLimit(s, notRead)
		out.add(Warning, unusedParameter, s.Place,
			fmt.Sprintf("%s is an unused parameter and limits nothing: master.cf has no delivery service called %s.", s.Name, name), fix)
	}
}

func checkRoutesHaveServices(site *siteFacts, out *report) {
	for _, r := range site.routes {
		service := site.conf.Transport(r.transport)
		builtin := r.Line == 0 && r.parameter != "default_transport"
		if r.dead != "" || builtin || strings.Contains(r.transport, "$") || out.explained["private/"+r.transport] {
			continue
		}
		problem := "master.cf has no service of type unix by that name"
		switch {
		case service == nil:
		case slices.Contains([]string{"smtpd", "qmgr", "cleanup", "pickup"}, service.Command):
			problem = "that service runs " + service.Command + ", which delivers nothing"
		case service.Private == "n":
			problem = `that service has "n" in its private column, so the queue manager cannot find it`
		default:
			continue
		}
		fix := fmt.Sprintf(`Correct the name, or define "%s unix - - n - - smtp" in master.cf.`, r.transport)
		if len(strings.Fields(r.transport)) > 1 {
			fix = "Give each key a line of its own: all after a line's first word is its result."
		}
		if service != nil && service.Private == "n" {
			fix = `Write "-" in that column.`
		}
		out.explained["private/"+r.transport] = true
		out.add(Error, missingTransport, r.Place,
			fmt.Sprintf(`%s sends mail to the transport %s, but %s. That mail is deferred with "mail transport unavailable" until it bounces.`, r, r.transport, problem),
			fix)
	}
}

func checkRouted(site *siteFacts, out *report, t *transport) {
	at, limits := t.Place, "its process limit"
	if len(t.own) > 0 {
		at, limits = t.own[0].Place, t.own[0].Name
	} else if t.processes == 0 && !t.routed {
		return // it only inherits the defaults
	}
	_, forFilter := t.Override("smtp_send_xforward_command")
	matters := t.paced() || t.Command == "smtp" && !forFilter
	for _, r := range t.routes {
		if r.dead != "" && (!t.routed || r.key != "") && r.Line > 0 {
			out.add(warnIf(matters), deadRoute, r.Place,
				fmt.Sprintf("%s sends no mail to %s, so %s does not apply to that mail: %s.", r, t.Name, limits, r.dead), r.fix)
		}
	}
	if t.routed {
		return
	}
	if len(site.unread) > 0 {
		out.notChecked(at, "Whether any mail takes the transport "+t.Name, "the route may be in "+tableName(site.unread[0])+", which cannot be read",
			`Ask the table with "postmap -q example.com TABLE", or look for the transport in the log.`)
		return
	}
	why, fix := "no table, default or filter names it", fmt.Sprintf(`Route mail to it, as with "example.com %s:" in a table that transport_maps lists.`, t.Name)
	if len(t.routes) > 0 {
		why, fix = t.routes[0].dead, t.routes[0].fix
	} else if place, found := takenForHost(site, t.Name); found {
		why = place + " has its name where Postfix expects a host"
		fix = fmt.Sprintf(`A route is "transport:host". Write "%s:" in a table, or default_transport = %[1]s for all mail.`, t.Name)
	} else if filtersTooLate(site, t.Name) {
		why, fix = "the FILTER action in smtp_header_checks is ignored, since the route is chosen before that", "Move that line to header_checks."
	} else if entry, found := unlistedEntry(site, t.Name); found {
		kind, parameter, build := site.conf.Value("default_database_type"), route.TransportMaps, ", run postmap on it"
		if strings.HasPrefix(entry.Key, "@") {
			parameter = route.SenderTransportMaps
		} else if strings.HasPrefix(entry.Key, "/") {
			kind, build = "regexp", ""
		}
		why = fmt.Sprintf("the file %s names it, but %s does not list that table", filepath.Base(entry.File), parameter)
		fix = fmt.Sprintf(`Add %s:%s to %s%s and reload.`, kind, entry.File, parameter, build)
		if i := slices.IndexFunc(site.conf.Tables(parameter), func(t *postfix.Table) bool { return t.Path == entry.File }); i >= 0 {
			why = fmt.Sprintf("the file %s names it, but is not written as a %s table", filepath.Base(entry.File), site.conf.Tables(parameter)[i].Type)
			fix = fmt.Sprintf(`List it as %s:%s instead%s and reload.`, kind, entry.File, build)
		}
	}
	out.add(warnIf(matters), unroutedTransport, at, fmt.Sprintf("No mail takes the transport %s, so %s limits nothing: %s.", t.Name, limits, why), fix)
}

// takenForHost finds a transport's name in the place of a next hop.
func takenForHost(site *siteFacts, name string) (place string, found bool) {
	if i := slices.IndexFunc(site.routes, func(r routeLine) bool { return r.key != "" && postfix.TransportOf(r.nexthop) == name }); i >= 0 {
		return fmt.Sprintf("the entry %s in %s", site.routes[i].key, site.routes[i].parameter), true
	}
	for _, table := range site.conf.Tables(route.TransportMaps) {
		if i := slices.IndexFunc(table.Entries, func(e postfix.Entry) bool { return e.Value == ":"+name }); i >= 0 {
			return describe(table.Entries[i]), true
		}
	}
	return "relayhost", postfix.TransportOf(site.conf.Value("relayhost")) == name
}

func filtersTooLate(site *siteFacts, name string) bool {
	return slices.ContainsFunc(site.conf.Tables("smtp_header_checks"), func(table *postfix.Table) bool {
		return slices.ContainsFunc(table.Entries, func(e postfix.Entry) bool { return strings.HasPrefix(e.Value, "FILTER "+name+":") })
	})
}

// unlistedEntry looks in the folder for a small file that routes to a transport.
func unlistedEntry(site *siteFacts, name string) (postfix.Entry, bool) {
	files, _ := os.ReadDir(site.conf.Dir)
	for _, file := range files {
		info, err := file.Info()
		if err != nil || info.Size() > 1<<20 || strings.Contains(file.Name(), ".cf") {
			continue
		}
		table := site.conf.Table("texthash:" + filepath.Join(site.conf.Dir, file.Name()))
		if i := slices.IndexFunc(table.Entries, func(e postfix.Entry) bool { return postfix.TransportOf(e.Value) == name }); i >= 0 {
			return table.Entries[i], true
		}
	}
	return postfix.Entry{}, false
}
