package testbed

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"os/exec"
	"sync"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/testcontainers/testcontainers-go"
)

// dockerAnswers asks Docker's own client, because testcontainers panics where it finds no engine.
var dockerAnswers = sync.OnceValue(func() bool {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	return exec.CommandContext(ctx, "docker", "version").Run() == nil
})

// containerRunner runs a server under Docker. Testcontainers' reaper removes it if this process dies.
type containerRunner struct {
	request   testcontainers.ContainerRequest
	container testcontainers.Container
}

// newContainerRunner publishes each address's port under the same number, so that it survives a restart.
func newContainerRunner(request testcontainers.ContainerRequest, addrs ...string) *containerRunner {
	bindings := network.PortMap{}
	for _, addr := range addrs {
		port := portOf(addr) + "/tcp"
		request.ExposedPorts = append(request.ExposedPorts, port)
		bindings[network.MustParsePort(port)] = []network.PortBinding{
			{HostIP: netip.MustParseAddrPort(addr).Addr(), HostPort: portOf(addr)},
		}
	}
	request.HostConfigModifier = func(host *container.HostConfig) { host.PortBindings = bindings }
	return &containerRunner{request: request}
}

func containerFile(hostPath, containerPath string) testcontainers.ContainerFile {
	return testcontainers.ContainerFile{HostFilePath: hostPath, ContainerFilePath: containerPath, FileMode: 0o644}
}

func (r *containerRunner) start() error {
	ctx := context.Background()
	if r.container == nil {
		created, err := testcontainers.GenericContainer(ctx, testcontainers.GenericContainerRequest{ContainerRequest: r.request})
		if err != nil {
			return err
		}
		r.container = created
	}
	return r.container.Start(ctx)
}

func (r *containerRunner) stop() error { return r.stopWithin(Patience) }

func (r *containerRunner) kill() error { return r.stopWithin(0) }

func (r *containerRunner) stopWithin(grace time.Duration) error {
	return r.container.Stop(context.Background(), &grace)
}

func (r *containerRunner) failure() error {
	ctx := context.Background()
	state, err := r.container.State(ctx)
	if err != nil || state.Running {
		return err
	}
	var output []byte
	if logs, err := r.container.Logs(ctx); err == nil {
		output, _ = io.ReadAll(logs)
		_ = logs.Close()
	}
	return fmt.Errorf("its container ended with code %d:\n%s", state.ExitCode, tail(string(output)))
}

func (r *containerRunner) remove() {
	if r.container != nil {
		_ = r.container.Terminate(context.Background(), testcontainers.StopTimeout(0))
	}
}
