package coerce

import (
	"fmt"
	"strconv"
	"strings"

	"sluice/coerce/internal/value"
)

// splitPath takes apart a.b[0].c, in which a backslash makes a bracket part of a
// name. It may start with $, which alone is the whole row.
func splitPath(path string) ([]string, error) {
	rest := path
	if rest == "$" {
		return nil, nil
	}
	if strings.HasPrefix(rest, "$.") || strings.HasPrefix(rest, "$[") {
		rest = strings.TrimPrefix(rest[1:], ".")
	}
	var plain strings.Builder
	for rest != "" {
		switch c := rest[0]; {
		case c == '\\' && len(rest) > 1:
			plain.WriteByte(rest[1])
			rest = rest[2:]
		case c == '[':
			index, after, closed := strings.Cut(rest[1:], "]")
			if _, err := strconv.Atoi(index); err != nil || !closed || plain.Len() == 0 {
				return nil, fmt.Errorf("the path %q may have only a number in brackets, after a name, as in items[0].sku", path)
			}
			plain.WriteString("." + index)
			rest = after
		default:
			plain.WriteByte(c)
			rest = rest[1:]
		}
	}
	if plain.Len() == 0 {
		return nil, fmt.Errorf("the path %q is empty", path)
	}
	return strings.Split(plain.String(), "."), nil
}

// node is a place in a message that some column's path reaches or passes.
type node struct {
	// path is empty at the root, and else ends in a dot.
	path  string
	slots []int
	// below leads from a member's name to its node. A name that holds dots skips
	// levels, so {"a.b":1} and {"a":{"b":1}} reach the same one.
	below map[string]*node
	// folded is below by lower-case names, and nil for a name that several share.
	folded map[string]*node
	// longest is the length of the longest of those names.
	longest int
	// children are the next level, in a fixed order, and named counts those that are
	// no index. Place is the node's own among its parent's.
	children     []child
	named, place int
	parent       *node
	// ignored says that a field here is for an excluded column.
	ignored bool
	// exploded says that an array here stands for each of its elements in turn.
	exploded bool
	// arrays says that some column here or below is an array.
	arrays bool
}

type child struct {
	*node
	name string
	// index is the name as a number, which counts from the end if it is negative.
	index   int
	indexed bool
}

// reach returns the node at a path, and makes it if need be.
func (n *node) reach(path []string, array bool) *node {
	trail := []*node{n}
	for depth, name := range path {
		parent := trail[depth]
		next := parent.below[name]
		if next == nil {
			next = &node{path: parent.path + name + ".", parent: parent, place: len(parent.children)}
			index, err := strconv.Atoi(name)
			if err != nil {
				parent.named++
			}
			parent.children = append(parent.children, child{next, name, index, err == nil})
			for from, above := range trail {
				above.link(strings.Join(path[from:depth+1], "."), next)
			}
		}
		next.arrays = next.arrays || array
		trail = append(trail, next)
	}
	return trail[len(path)]
}

func (n *node) link(name string, to *node) {
	if n.below == nil {
		n.below, n.folded = map[string]*node{}, map[string]*node{}
	}
	n.below[name], n.longest = to, max(n.longest, len(name))
	lower := strings.ToLower(name)
	if _, shared := n.folded[lower]; shared {
		to = nil
	}
	n.folded[lower] = to
}

// rank says how well a field matches a column. The lowest wins.
type rank uint8

const (
	byRoute rank = iota
	byElement
	byName
	byPath
	byCase
)

// find returns the node that a member's name leads to, or nil.
func (n *node) find(name string) (*node, rank) {
	// A schema may give a huge name to a million values. No letter is over three
	// times as long in one case as in another.
	if len(name) > 3*n.longest {
		return nil, byCase
	}
	if next := n.below[name]; next != nil {
		return next, byName
	}
	var room [64]byte
	lower := append(room[:0], name...)
	for i, c := range lower {
		if c >= 0x80 {
			return n.folded[strings.ToLower(name)], byCase
		}
		if c-'A' < 26 {
			lower[i] = c | 0x20
		}
	}
	return n.folded[value.View(lower)], byCase
}
