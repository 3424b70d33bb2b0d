package clickhouse

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"sluice/infra/clickhouse/internal/lex"
)

// A token is kept for each table partition, so a row that falls in another one on
// a replay goes in twice. This file finds the values that may drift between tries.

// unsteady matches the functions that depend on the clock, on chance, or on the
// query or server that runs them.
var unsteady = regexp.MustCompile(`(?i)^(now(64|InBlock(64)?)?|today|yesterday|curdate|UTC_?timestamp|uptime|` +
	`rand(32|64|Constant|Canonical|Uniform|Normal|LogNormal|Binomial|NegativeBinomial|Poisson|Bernoulli|Exponential|ChiSquared|StudentT|FisherF)?|` +
	`random(Fixed)?String(UTF8)?|randomPrintableASCII|fuzzBits|array(Partial)?Shuffle|arrayRandomSample|` +
	`generate(UUIDv\d|ULID|SnowflakeID|SerialID|Random)|dateTimeToUUIDv7|` +
	`(current|initial)?_?query_?(id|start_?time)|hostName|FQDN|serverUUID)$`)

// unsteadyWord matches those that need no parentheses.
var unsteadyWord = regexp.MustCompile(`(?i)^(current_(date|timestamp)|localtime(stamp)?)$`)

// drift says which names may have another value on a replay, and why.
type drift struct {
	names map[string]string
	// macros holds the definitions of users' SQL functions.
	macros map[string]string
}

// of says why an expression may drift, or gives "".
func (d drift) of(expression lex.Tokens) string {
	for _, call := range expression.Calls() {
		if unsteady.MatchString(call) || unsteadyWord.MatchString(call) {
			return call + "()"
		}
		// A function cannot call itself, so this ends.
		if body, defined := d.macros[call]; defined {
			if cause := (drift{macros: d.macros}).of(lex.Split(body)[3:]); cause != "" {
				return cause + " through " + call + "()"
			}
		}
	}
	for _, name := range expression.Names() {
		if cause := d.names[name]; cause != "" {
			return cause
		}
		if unsteadyWord.MatchString(name) {
			return name
		}
	}
	return ""
}

// spread adds the names whose expressions drift, however indirectly.
func (d drift) spread(expressions map[string]lex.Tokens, label func(name string) string) drift {
	out := drift{names: map[string]string{}, macros: d.macros}
	maps.Copy(out.names, d.names)
	for grew := true; grew; {
		grew = false
		for _, name := range slices.Sorted(maps.Keys(expressions)) {
			if cause := out.of(expressions[name]); cause != "" && out.names[name] == "" {
				out.names[name], grew = cause+" through "+label(name), true
			}
		}
	}
	return out
}

// through adds the columns that the server computes in a way that drifts. A
// column that is always supplied never takes its default.
func (d drift) through(cs columns, supplied func(column) bool) drift {
	expressions := map[string]lex.Tokens{}
	for _, c := range cs {
		if c.hasDefault() && (!c.fillable() || !supplied(c)) {
			expressions[c.name] = lex.Split(c.expression)
		}
	}
	return d.spread(expressions, func(name string) string {
		c, _ := cs.find(name)
		return fmt.Sprintf("the %s column %s", c.kind, name)
	})
}

// alwaysFilled says that sluice gives the column a value in every row.
func alwaysFilled(c column) bool {
	return slices.Contains(append(positionColumns(), "_row", "_batch_time"), c.name)
}

// inputDrift is the drift of the columns that a message fills.
func (sh *shape) inputDrift() drift {
	var d drift
	if sh.transform != nil {
		d.macros = sh.transform.macros
	}
	return d.through(sh.inputs(), alwaysFilled)
}

// rootDrift is the drift of the target's columns.
func (sh *shape) rootDrift() drift {
	d := sh.inputDrift()
	if sh.transform == nil {
		return d
	}
	return d.across(sh.transform.parsed, "the transform's").through(sh.root.columns, func(c column) bool {
		out, given := sh.transform.outputs.find(c.name)
		return given && !takesDefault(out, c)
	})
}

// across is the drift of a SELECT's result, given that of its source.
func (d drift) across(query lex.Tokens, owner string) drift {
	aliases := query.Aliases()
	out := d.spread(aliases, func(name string) string { return owner + " " + name })
	for name, expression := range aliases {
		if out.of(expression) == "" {
			delete(out.names, name)
		}
	}
	return out
}

const steadyAdvice = "Use a value from the message, _timestamp (the record's time) or _batch_time (the same on every replay)"

// checkDrift follows the rows from the messages to every table that they reach.
func (sh *shape) checkDrift(report *report) {
	if sh.transform != nil {
		if cause := (drift{macros: sh.transform.macros}).of(sh.transform.parsed); cause != "" {
			report.add("clock", Unsafe, "", "the transform depends on %s, so a replay would give other rows than the first try. "+
				"%s, and name it in SLUICE_INPUT_COLUMNS", cause, steadyAdvice)
			return
		}
	}
	followDrift(report, sh.root, sh.rootDrift(), nil)
}

func followDrift(report *report, t *table, d drift, path []*table) {
	if cause := d.of(lex.Split(t.partitionKey)); cause != "" {
		report.add("clock", Unsafe, "", "the partition key of %s, %s, depends on %s, so a replayed row could fall in another partition "+
			"and be stored twice. %s", t.name, t.partitionKey, cause, steadyAdvice)
	}
	for _, constraint := range t.constraints() {
		if cause := d.of(lex.Split(constraint)); cause != "" {
			report.add("clock", Warning, "", "the constraint %s of %s depends on %s, so a replay could dead-letter a message that is already loaded. %s",
				constraint, t.name, cause, steadyAdvice)
		}
	}
	for _, view := range t.readers {
		if view.into == nil || slices.Contains(path, view) {
			continue
		}
		query := lex.Split(view.query)
		if cause := (drift{}).of(query); cause != "" {
			report.add("clock", Warning, "", "the view %s depends on %s, so the rows that it writes depend on when a batch lands. %s", view.name, cause, steadyAdvice)
		}
		aliases, names := query.Aliases(), query.Names()
		all := slices.ContainsFunc(query, func(t lex.Token) bool { return t.Is("*") })
		selected := func(c column) bool {
			_, inSource := t.columns.find(c.name)
			return aliases[c.name] != nil || slices.Contains(names, c.name) || all && inSource && c.stored()
		}
		next := d.across(query, "the view "+view.name.String()+"'s")
		maps.DeleteFunc(next.names, func(name, _ string) bool { return !selected(column{name: name}) })
		followDrift(report, view.into, next.through(view.into.columns, selected), append(path, view))
	}
}
