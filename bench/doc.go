// Package bench times backstop beside its peers. docs/benchmarks.md has the
// method and the figures; the faults command measures what survives a fault.
package bench
