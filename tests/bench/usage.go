package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// cpuSeconds is the CPU time that some running processes have used, in all of their threads.
func (b *bench) cpuSeconds(pids ...int) (seconds float64) {
	for _, pid := range pids {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		b.must(err)
		// The user and system times, in hundredths of a second, are the 12th and 13th fields after the name.
		fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		seconds += (b.number(fields[11]) + b.number(fields[12])) / 100
	}
	return seconds
}

func (b *bench) number(text string) float64 {
	n, err := strconv.ParseFloat(text, 64)
	b.must(err)
	return n
}

// sample is one run's cost. CPU is in seconds for a million records.
type sample struct {
	loaderCPU, serverCPU float64
	recordsPerSecond     float64
	peakMB               float64
}

func (s sample) cpu() float64 { return s.loaderCPU + s.serverCPU }

func (s sample) String() string {
	return fmt.Sprintf("loader %7.2f  server %7.2f  CPU-s/M  %9.0f records/s  %4.0f MB", s.loaderCPU, s.serverCPU, s.recordsPerSecond, s.peakMB)
}

// median takes each figure's median by itself.
func median(samples []sample) sample {
	of := func(figure func(sample) float64) float64 {
		values := make([]float64, len(samples))
		for i, s := range samples {
			values[i] = figure(s)
		}
		slices.Sort(values)
		return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	}
	return sample{
		loaderCPU: of(func(s sample) float64 { return s.loaderCPU }), serverCPU: of(func(s sample) float64 { return s.serverCPU }),
		recordsPerSecond: of(func(s sample) float64 { return s.recordsPerSecond }), peakMB: of(func(s sample) float64 { return s.peakMB }),
	}
}
