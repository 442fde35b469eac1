package schema

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Sequence orders the events of one key: it rises strictly, field by field.
type Sequence struct {
	Epoch int64 // rises when the source database is restored
	Cut   int64 // the producer commit that holds the event
	Index int64 // the event's place in that commit
}

// sequenceDigits fits every int64, so that text order is numeric order.
const sequenceDigits = 19

func (s Sequence) validate() error {
	if s.Epoch < 0 || s.Cut < 0 || s.Index < 0 {
		return fmt.Errorf("the sequence %d:%d:%d has a negative part", s.Epoch, s.Cut, s.Index)
	}
	return nil
}

// appendAvro appends a valid sequence as an Avro string.
func (s Sequence) appendAvro(dst []byte) []byte {
	const zeros = "0000000000000000000:0000000000000000000:0000000000000000000"
	dst = appendBytes(dst, zeros)
	text := dst[len(dst)-len(zeros):]
	for i, part := range [...]int64{s.Epoch, s.Cut, s.Index} {
		for at := i*(sequenceDigits+1) + sequenceDigits - 1; part > 0; at, part = at-1, part/10 {
			text[at] += byte(part % 10)
		}
	}
	return dst
}

func parseSequence(text string) (Sequence, error) {
	var parts [3]int64
	for i := range parts {
		digits, rest, more := strings.Cut(text, ":")
		n, err := strconv.ParseUint(digits, 10, 63)
		if err != nil || len(digits) != sequenceDigits || more != (i < len(parts)-1) {
			return Sequence{}, errors.New("source.sequence is not epoch:cut:index")
		}
		parts[i], text = int64(n), rest
	}
	return Sequence{Epoch: parts[0], Cut: parts[1], Index: parts[2]}, nil
}
