package schema

import (
	"encoding/binary"
	"math/big"
	"math/bits"
	"strconv"
	"strings"
)

// decimalBytes is the size of a two's complement integer that holds 38 digits.
const decimalBytes = 16

// appendUnscaled appends the digits of canonical decimal text as the shortest big-endian two's complement integer.
func appendUnscaled(dst []byte, text string) []byte {
	var high, low uint64
	for i := range len(text) {
		if isDigit(text[i]) {
			overflow, product := bits.Mul64(low, 10)
			var carry uint64
			low, carry = bits.Add64(product, uint64(text[i]-'0'), 0)
			high = high*10 + overflow + carry
		}
	}
	if text[0] == '-' {
		high, low = negate(high, low)
	}
	raw := binary.BigEndian.AppendUint64(make([]byte, 0, decimalBytes), high)
	return appendBytes(dst, shortest(binary.BigEndian.AppendUint64(raw, low)))
}

// scaled is the inverse of appendUnscaled. It reports false for no bytes, and for more than any decimal needs.
func scaled(raw []byte, scale int) (string, bool) {
	raw = shortest(raw)
	if len(raw) == 0 || len(raw) > decimalBytes {
		return "", false
	}
	var wide [decimalBytes]byte
	for i := range decimalBytes - len(raw) {
		wide[i] = signByte(raw[0])
	}
	copy(wide[decimalBytes-len(raw):], raw)
	high, low := binary.BigEndian.Uint64(wide[:]), binary.BigEndian.Uint64(wide[8:])

	text := make([]byte, 0, maxPrecision+4)
	if signByte(raw[0]) != 0 {
		text = append(text, '-')
		high, low = negate(high, low)
	}
	// The magnitude is at most 2^127, so its quotient by 10^19 fits 64 bits.
	upper, lower := bits.Div64(high, low, 1e19)
	digits := make([]byte, 0, maxPrecision+2)
	if upper == 0 {
		digits = appendPadded(digits, lower, scale+1)
	} else {
		digits = appendPadded(appendPadded(digits, upper, scale+1-19), lower, 19)
	}
	point := len(digits) - scale
	text = append(text, digits[:point]...)
	if scale > 0 {
		text = append(append(text, '.'), digits[point:]...)
	}
	return string(text), true
}

// wideDecimalBytes is the size of a two's complement integer that holds 65 digits.
const wideDecimalBytes = 28

// appendWideUnscaled is a slower appendUnscaled, for more than 38 digits.
func appendWideUnscaled(dst []byte, text string) []byte {
	number, _ := new(big.Int).SetString(strings.Replace(text, ".", "", 1), 10)
	if number.Sign() < 0 {
		number.Add(number, powerOfBytes(wideDecimalBytes))
	}
	return appendBytes(dst, shortest(number.FillBytes(make([]byte, wideDecimalBytes))))
}

// wideScaled is the inverse of appendWideUnscaled.
func wideScaled(raw []byte, scale int) (string, bool) {
	raw = shortest(raw)
	if len(raw) == 0 || len(raw) > wideDecimalBytes {
		return "", false
	}
	number, sign := new(big.Int).SetBytes(raw), ""
	if signByte(raw[0]) != 0 {
		number, sign = number.Sub(powerOfBytes(len(raw)), number), "-"
	}
	digits := number.String()
	if scale == 0 {
		return sign + digits, true
	}
	digits = strings.Repeat("0", max(scale+1-len(digits), 0)) + digits
	point := len(digits) - scale
	return sign + digits[:point] + "." + digits[point:], true
}

func powerOfBytes(count int) *big.Int { return new(big.Int).Lsh(big.NewInt(1), uint(8*count)) }

// shortest drops the leading bytes that only repeat the sign.
func shortest(raw []byte) []byte {
	for len(raw) > 1 && raw[0] == signByte(raw[1]) {
		raw = raw[1:]
	}
	return raw
}

func signByte(b byte) byte { return byte(int8(b) >> 7) }

func negate(high, low uint64) (uint64, uint64) {
	low, borrow := bits.Sub64(0, low, 0)
	return -high - borrow, low
}

// appendPadded appends n with leading zeros up to width digits.
func appendPadded(dst []byte, n uint64, width int) []byte {
	const zeros = "000000000000000000000000000000000000000" // as many as a decimal can start with
	digits := strconv.AppendUint(make([]byte, 0, 20), n, 10)
	return append(append(dst, zeros[:max(width-len(digits), 0)]...), digits...)
}
