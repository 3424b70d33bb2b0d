// Sluice loads Kafka topics into ClickHouse, exactly once.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"sluice/infra/cli"
)

// version is stamped in by the build.
var version string

func main() {
	ctx, stop := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		stop()
		// Ending at once is as safe as a crash: the next worker finishes the batch.
		<-signals
		os.Exit(cli.ExitFailed)
	}()
	os.Exit(cli.Main(ctx, cli.Process{
		Args: os.Args[1:], Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Version: version,
	}))
}
