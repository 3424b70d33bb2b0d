package main

func (b *bench) binaryLoads() []*load { return nil }
