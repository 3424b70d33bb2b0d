// Command with starts one ClickHouse and one Kafka, and runs a command whose tests share them:
//
//	go run ./tests/testbed/with go test ./...
//
// Without a command it prints the variables that name the pair, and keeps it running until interrupted.
package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"sluice/tests/testbed"
)

func main() {
	os.Exit(testbed.Program(os.Stderr, func(t testbed.TB) { run(t, os.Args[1:]) }))
}

func run(t testbed.TB, command []string) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	variables := startPair(t)
	if len(command) == 0 {
		fmt.Println("export " + strings.Join(variables, " "))
		<-ctx.Done()
		return
	}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = append(os.Environ(), variables...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		t.Fatalf("%s: %v", command[0], err)
	}
}

// startPair starts the servers that the environment does not name already.
func startPair(t testbed.TB) (variables []string) {
	if os.Getenv(testbed.ClickHouseVariable) == "" {
		clickhouse := testbed.StartClickHouse(t, testbed.ClickHouseOptions{})
		variables = append(variables, testbed.ClickHouseVariable+"="+clickhouse.Addr+","+clickhouse.HTTPAddr)
	}
	if os.Getenv(testbed.KafkaVariable) == "" {
		kafka := testbed.StartKafka(t, testbed.KafkaOptions{})
		variables = append(variables, testbed.KafkaVariable+"="+kafka.Addr)
	}
	return variables
}
