package register_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/handler/internal/register"
	"sluice/offsets"
)

// replica gives a state at any seq, at any time.
type replica struct {
	register.Store
	register.Runtime
	seq uint64
	now time.Time
}

func (r *replica) Now() time.Time { return r.now }

func (r *replica) Read(context.Context) ([]offsets.Row, time.Time, error) {
	rows, err := (&offsets.State{Pipeline: "p", Seq: r.seq, WriteID: r.seq}).Encode()
	return rows, r.now, err
}

func TestAnOlderStateIsLostOnlyOnceItHasStayedSo(t *testing.T) {
	server := &replica{seq: 5, now: time.Unix(1, 0)}
	r := &register.Register{Pipeline: "p", Store: server, Runtime: server}
	read := func() error {
		_, err := r.TryRead(t.Context())
		return err
	}
	require.NoError(t, read())
	server.seq = 4
	// The fences of many shards read at one instant.
	for range 64 {
		require.ErrorIs(t, read(), register.ErrBehind)
	}
	require.EqualValues(t, 5, r.State().Seq)
	server.now = server.now.Add(time.Minute)
	var halt *offsets.Halt
	require.ErrorAs(t, read(), &halt)
	require.Equal(t, offsets.HaltStateLost, halt.Kind)
}
