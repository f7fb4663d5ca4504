package transports

import (
	"path/filepath"
	"slices"
	"strings"

	"postweir/internal/postfix"
	"postweir/internal/route"
)

const generatedBy = "# Written by postweir transports, which replaces any edit.\n"

// tableKind is one of our two tables. It is known in main.cf by its file's name.
type tableKind struct {
	parameter, format, file string
	// inherited is the parameter's default.
	inherited string
}

var (
	routeTable  = tableKind{route.TransportMaps, "texthash", "postweir-routes", ""}
	statusTable = tableKind{"smtp_delivery_status_filter", "regexp", "postweir-status", "$default_delivery_status_filter"}
)

func (k tableKind) is(spec string) bool { return strings.HasSuffix(spec, "/"+k.file) }

// installedIn is the folder in which main.cf names the table, or "".
func (k tableKind) installedIn(conf *postfix.Config) string {
	specs := conf.List(k.parameter)
	if i := slices.IndexFunc(specs, k.is); i >= 0 && conf.Table(specs[i]).Path != "" {
		return filepath.Dir(conf.Table(specs[i]).Path)
	}
	return ""
}

// others lists the site's own tables, as it spelt them if that can be kept.
func (k tableKind) others(scope postfix.Scope) []string {
	raw := k.inherited
	if setting, found := scope.Setting(k.parameter); found {
		raw = setting.Raw
	}
	var specs []string
	for _, item := range postfix.Split(raw) {
		expanded, _ := scope.Expand(item)
		if inner := postfix.Split(expanded); !slices.ContainsFunc(inner, k.is) {
			specs = append(specs, item)
		} else {
			for _, spec := range slices.DeleteFunc(inner, k.is) {
				specs = append(specs, postfix.Literal(spec))
			}
		}
	}
	return specs
}
