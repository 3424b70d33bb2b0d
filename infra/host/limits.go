package host

import (
	"math"
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Memory is a container's limit in bytes, or 0 where there is none.
//
// Threads need no such type: Go sets GOMAXPROCS from the container's CPU limit,
// and decoding uses that many.
type Memory int

// MemoryLimit reads the limit of the process's cgroup.
func MemoryLimit() Memory {
	limit, err := memlimit.FromCgroup()
	if err != nil || limit > math.MaxInt {
		return 0
	}
	return Memory(limit)
}

// BatchBytes is the largest batch that fits. A worker holds two, each as messages
// or columns in buffers that grow by doubling, and one more copy on the wire.
func (m Memory) BatchBytes() int { return int(m) / 10 }

// PrefetchBytes is the most that librdkafka should fetch ahead.
func (m Memory) PrefetchBytes() int { return int(m) / 16 }

// HeapBytes is what is left for Go, beside librdkafka's buffers and the program itself.
func (m Memory) HeapBytes() int { return int(m) / 3 * 2 }

// LimitHeap makes the collector work harder before the container's limit is met.
// It also keeps garbage to a quarter of the heap, which costs little: most of that
// is column buffers, which hold no pointers. A GOMEMLIMIT or GOGC that was set stands.
func (m Memory) LimitHeap() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(25)
	}
	if m > 0 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(int64(m.HeapBytes()))
	}
}
