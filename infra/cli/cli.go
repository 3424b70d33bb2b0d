// Package cli is sluice's command line, with a file for each command.
//
// Reports go to standard output and logs to standard error. Neither shows a
// known secret, or passes a control character from a message to the terminal.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"sluice/handler"
	"sluice/infra/config"
	"sluice/offsets"
)

// The exit codes.
const (
	ExitDone = 0
	// ExitFailed says that running again is safe.
	ExitFailed = 1
	// ExitUsage is for wrong usage or configuration, an unsafe table included.
	ExitUsage = 2
	// ExitDecide says that a person must decide.
	ExitDecide = 3
)

// Process is what the operating system gives the program, beside its variables.
type Process struct {
	Args           []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Version is empty where the build did not stamp it.
	Version string
}

// Main runs one command and returns its exit code. When ctx ends, the command
// stops in good order.
func Main(ctx context.Context, process Process) int {
	s := newSession(process)
	root := s.rootCommand(process.Args)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return ExitDone
	}
	if !s.begun {
		// Cobra refused the arguments.
		err = errors.Join(s.begin(), usageError("%s. See: %s --help", strings.Join(strings.Fields(err.Error()), " "), cmd.CommandPath()))
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = interrupted(err)
	}
	code := exitCode(err)
	s.complain(err, code)
	return code
}

// interrupted words a failure that a signal caused. It keeps what the command said of the state that it left.
func interrupted(err error) error {
	const stopped = "stopped by a signal before it was done. It is safe to run again"
	if err == context.Canceled { //nolint:errorlint // Only a bare cancellation has nothing more to say.
		return errors.New(stopped)
	}
	return fmt.Errorf("%s. It ended with: %w", stopped, err)
}

// usageError is an error that means ExitUsage.
func usageError(format string, args ...any) error {
	return &handler.ConfigError{Err: fmt.Errorf(format, args...)}
}

// decideError is an error that means ExitDecide, as a halt does.
type decideError struct{ error }

func exitCode(err error) int {
	switch {
	case is[*offsets.Halt](err), is[decideError](err):
		return ExitDecide
	case is[*handler.ConfigError](err):
		return ExitUsage
	}
	return ExitFailed
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// complain writes the error that ends the process, with a line for each wrong setting.
func (s *session) complain(err error, code int) {
	messages := []string{err.Error()}
	if is[config.Problems](err) {
		messages = strings.Split(err.Error(), "\n")
	}
	for _, message := range messages {
		if s.textLogs {
			fmt.Fprintln(s.stderr, "sluice:", escapeLines(message))
		} else {
			s.log.Error(message, "exit_code", code)
		}
	}
}
