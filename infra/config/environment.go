package config

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
)

// Variables reads the process's SLUICE_ variables. It returns a warning for each
// that sets nothing.
func Variables() (Values, []string, error) {
	catalog := NewCatalog()
	values := Values{}
	var warnings []string
	for _, pair := range slices.Sorted(slices.Values(os.Environ())) {
		variable, value, _ := strings.Cut(pair, "=")
		name, ours := strings.CutPrefix(variable, Prefix)
		if !ours || value == "" || injected(name, value) {
			continue
		}
		if setting, known := catalog.Find(name); !known {
			warnings = append(warnings, fmt.Sprintf("%s is not a setting, and is ignored. The nearest is %s%s", variable, Prefix, catalog.Nearest(name)))
		} else if setting.tidy(value) != "" {
			values[name] = value
		}
	}
	return values, warnings, nil
}

// injected recognises the variables that Kubernetes sets for each Service whose
// name starts with sluice.
func injected(name, value string) bool {
	service := regexp.MustCompile(`(^|_)(SERVICE_(HOST|PORT(_\w+)?)|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?)$`)
	return service.MatchString(name) || strings.HasSuffix(name, "PORT") && strings.Contains(value, "p://")
}
