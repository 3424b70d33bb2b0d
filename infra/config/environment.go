package config

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/kelseyhightower/envconfig"
)

// Variables reads the process's SLUICE_ variables. It returns a warning for each
// that sets nothing.
func Variables() (Values, []string, error) {
	catalog := NewCatalog()
	var names, warnings []string
	for _, pair := range slices.Sorted(slices.Values(os.Environ())) {
		variable, value, _ := strings.Cut(pair, "=")
		name, ours := strings.CutPrefix(variable, Prefix)
		if !ours || value == "" || injected(name, value) {
			continue
		}
		if setting, known := catalog.Find(name); !known {
			warnings = append(warnings, fmt.Sprintf("%s is not a setting, and is ignored. The nearest is %s%s", variable, Prefix, catalog.Nearest(name)))
		} else if setting.tidy(value) != "" {
			names = append(names, name)
		}
	}
	values, err := readVariables(names)
	return values, warnings, err
}

// readVariables has envconfig read the variables as text, under their whole names.
// Given Settings itself, it would stop at the first wrong value, and take a bare
// TABLE or FORMAT that was meant for another program.
func readVariables(names []string) (Values, error) {
	fields := make([]reflect.StructField, len(names))
	for i, name := range names {
		fields[i] = reflect.StructField{
			Name: fmt.Sprint("V", i), Type: reflect.TypeFor[string](),
			Tag: reflect.StructTag(fmt.Sprintf("envconfig:%q", Prefix+name)),
		}
	}
	spec := reflect.New(reflect.StructOf(fields))
	if err := envconfig.Process("", spec.Interface()); err != nil {
		return nil, fmt.Errorf("reading the environment: %w", err)
	}
	values := Values{}
	for i, name := range names {
		values[name] = spec.Elem().Field(i).String()
		if name != strings.ToUpper(name) {
			// A family's member may be in lower case, where envconfig does not look.
			values[name] = os.Getenv(Prefix + name)
		}
	}
	return values, nil
}

// injected recognises the variables that Kubernetes sets for each Service whose
// name starts with sluice.
func injected(name, value string) bool {
	service := regexp.MustCompile(`(^|_)(SERVICE_(HOST|PORT(_\w+)?)|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?)$`)
	return service.MatchString(name) || strings.HasSuffix(name, "PORT") && strings.Contains(value, "p://")
}
