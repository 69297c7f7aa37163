package tinymodel

import (
	"encoding/binary"
	"fmt"
	"math"
)

// Constants of the GGUF container format.
const (
	ggufVersion   = 3
	ggufAlignment = 32 // of the data section, and of each tensor in it
	tensorFloat32 = 0

	valueUint32  = 4
	valueInt32   = 5
	valueFloat32 = 6
	valueString  = 8
	valueArray   = 9
)

// encode lays out a GGUF file: header, metadata, tensor index, tensor data.
func encode(fields []field, tensors []tensor) []byte {
	head := buffer("GGUF")
	head.uint32(ggufVersion)
	head.size(len(tensors))
	head.size(len(fields))
	for _, f := range fields {
		head.string(f.key)
		head.value(f.value)
	}

	var data buffer
	for _, t := range tensors {
		head.string(t.name)
		head.uint32(uint32(len(t.dims)))
		for _, d := range t.dims {
			head.size(d)
		}
		head.uint32(tensorFloat32)
		head.size(len(data)) // offset within the data section

		for _, x := range t.data {
			data.uint32(math.Float32bits(x))
		}
		data.align()
	}
	head.align()
	return append(head, data...)
}

// A buffer accumulates GGUF's little-endian primitives.
type buffer []byte

func (b *buffer) uint32(n uint32) { *b = binary.LittleEndian.AppendUint32(*b, n) }

// size appends a count, length or offset, all of which are 64 bits wide.
func (b *buffer) size(n int) { *b = binary.LittleEndian.AppendUint64(*b, uint64(n)) }

func (b *buffer) string(s string) {
	b.size(len(s))
	*b = append(*b, s...)
}

func (b *buffer) align() {
	for len(*b)%ggufAlignment != 0 {
		*b = append(*b, 0)
	}
}

// value appends a metadata value, preceded by its type tag.
func (b *buffer) value(v any) {
	switch v := v.(type) {
	case uint32:
		b.uint32(valueUint32)
		b.uint32(v)
	case float32:
		b.uint32(valueFloat32)
		b.uint32(math.Float32bits(v))
	case string:
		b.uint32(valueString)
		b.string(v)
	case []string:
		b.uint32(valueArray)
		b.uint32(valueString)
		b.size(len(v))
		for _, s := range v {
			b.string(s)
		}
	case []int32:
		b.uint32(valueArray)
		b.uint32(valueInt32)
		b.size(len(v))
		for _, n := range v {
			b.uint32(uint32(n))
		}
	default:
		panic(fmt.Sprintf("unsupported metadata type %T", v))
	}
}
