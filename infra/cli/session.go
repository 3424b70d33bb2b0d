package cli

import (
	"context"
	"io"
	"log/slog"
	"os"

	"golang.org/x/term"

	"sluice/handler"
	"sluice/infra/app"
	"sluice/infra/config"
	"sluice/infra/host"
)

// session is one run of the program: what all of its commands share.
type session struct {
	version string
	stdin   io.Reader
	stdout  io.Writer
	stderr  *console
	// interactive says that a person can be asked, and live that reports go to a terminal.
	interactive, live bool

	// asked is the change that a person was last asked about.
	asked handler.Change

	json, yes bool
	catalog   config.Catalog
	sources   config.Sources

	// These are set by begin.
	begun    bool
	log      *slog.Logger
	textLogs bool
}

func newSession(p Process) *session {
	redactor := config.NewRedactor()
	return &session{
		version:     buildVersion(p.Version),
		stdin:       p.Stdin,
		stdout:      redactor.Writer(p.Stdout),
		stderr:      &console{to: redactor.Writer(p.Stderr), terminal: isTerminal(p.Stderr)},
		interactive: isTerminal(p.Stdin) && isTerminal(p.Stderr),
		live:        isTerminal(p.Stdout),
		catalog:     config.NewCatalog(),
		sources:     config.Sources{Flags: config.Values{}, Redactor: redactor},
	}
}

func isTerminal[Stream any](stream Stream) bool {
	file, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// begin reads the variables and sets up logging, once the flags are known.
func (s *session) begin() error {
	variables, warnings, err := config.Variables()
	memory := host.MemoryLimit()
	memory.LimitHeap()
	s.sources.Variables, s.sources.Fitted = variables, app.Fit(memory)
	// Wrong settings are the command's to report, when it has said what it needs.
	settings, _ := s.sources.Load(nil)
	s.textLogs = settings.Log.Format == "text" || settings.Log.Format == "auto" && s.stderr.terminal
	s.log, s.begun = newLogger(s.stderr, settings.Log.Threshold(), s.textLogs), true
	for _, warning := range warnings {
		s.log.Warn(warning)
	}
	return err
}

// process returns what this process's pipelines share.
func (s *session) process(settings *config.Settings) *app.Process {
	return app.NewProcess(settings, s.version, s.log)
}

// settings is where every command gets those of its pipeline.
func (s *session) settings(ctx context.Context, needs config.Needs) (*config.Settings, error) {
	sources, err := app.Define(ctx, s.sources, needs, s.log)
	if err != nil {
		return nil, err
	}
	return sources.Load(needs)
}

// once opens all of the pipeline, for a command that does one thing and ends.
func (s *session) once(ctx context.Context, needs config.Needs, do func(*app.Pipeline) error) error {
	settings, err := s.settings(ctx, needs)
	if err != nil {
		return err
	}
	pipeline, err := app.Patiently(ctx, func() (*app.Pipeline, error) { return s.process(settings).Open(ctx, settings) })
	return use(pipeline, err, do)
}

// onState is once for a command that reads no message: see app.Process.OpenState.
func (s *session) onState(ctx context.Context, needs config.Needs, do func(*app.Pipeline) error) error {
	settings, err := s.settings(ctx, needs)
	if err != nil {
		return err
	}
	process := s.process(settings)
	if err := process.Locate(ctx, settings); err != nil {
		return err
	}
	pipeline, err := process.OpenState(settings)
	return use(pipeline, err, do)
}

func use(pipeline *app.Pipeline, openErr error, do func(*app.Pipeline) error) error {
	if openErr != nil {
		return openErr
	}
	defer pipeline.Close()
	pipeline.Patience = app.Patience
	return do(pipeline)
}

// serve runs a job that lasts, with metrics, and starts it anew when a restart is asked for.
func (s *session) serve(ctx context.Context, needs config.Needs, job func(*app.Pipeline) error) error {
	load := func() (*config.Settings, error) { return s.settings(ctx, needs) }
	settings, err := load()
	if err != nil {
		return err
	}
	return s.process(settings).Serve(ctx, settings, load, job)
}
