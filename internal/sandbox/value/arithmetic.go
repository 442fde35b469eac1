package value

import (
	"math"

	"github.com/shopspring/decimal"
)

// Operator returns the result type and the function for one of + - * / % & | on
// non-NULL values of types a and b.
func Operator(op byte, a, b Type) (Type, func(x, y Value) Value) {
	result := Common(a, b)
	if result.Kind == Untyped {
		result = Of(Int)
	}
	if result.HasLength() && op == '+' {
		if result.Length != Max {
			result.Length = min(a.Length+b.Length, 8000*result.Length/result.Size())
		}
		if result.Padded() {
			result.Kind++ // the varying kind follows the padded one
		}
		return result, func(x, y Value) Value { return OfString(x.S + y.S) }
	}
	if op == '&' || op == '|' {
		return bitwise(op, a, b)
	}
	if result.Kind == DateTime || result.Kind == SmallDateTime {
		Refuse("arithmetic on a %s", result.Name())
	}
	if !result.IsNumber() || result.Kind == Bit || op == '%' && result.Family() == Floats {
		Raise(8117, "Operand data type %s is invalid for the %c operator.", result.Name(), op)
	}
	operand := result
	left, right := Converter(a, operand, false), Converter(b, operand, false)
	switch result.Family() {
	case Integers:
		return result, func(x, y Value) Value { return integerOperation(op, left(x).N, right(y).N, result) }
	case Floats:
		return result, func(x, y Value) Value { return fitFloat(operate(op, left(x).Float(), right(y).Float()), result) }
	}
	if result.IsDecimal() {
		switch op {
		case '+', '-':
			result.Precision++
		case '*':
			result.Precision, result.Scale = a.Precision+b.Precision+1, a.Scale+b.Scale
		case '/':
			result.Scale = max(6, a.Scale+b.Precision+1)
			result.Precision = a.Precision - a.Scale + b.Scale + result.Scale
		}
		result = result.Storable()
	}
	return result, func(x, y Value) Value {
		return fitExact(exactOperation(op, left(x).exact(operand), right(y).exact(operand), result.Scale), result)
	}
}

func bitwise(op byte, a, b Type) (Type, func(x, y Value) Value) {
	result := Common(a, b)
	if result.Family() != Integers {
		Raise(402, "The data types %s and %s are incompatible in the '%c' operator.", a.Name(), b.Name(), op)
	}
	left, right := Converter(a, result, false), Converter(b, result, false)
	if op == '&' {
		return result, func(x, y Value) Value { return OfInt(left(x).N & right(y).N) }
	}
	return result, func(x, y Value) Value { return OfInt(left(x).N | right(y).N) }
}

func checkDivisor(op byte, isZero bool) {
	if isZero && (op == '/' || op == '%') {
		Raise(8134, "Divide by zero error encountered.")
	}
}

func integerOperation(op byte, x, y int64, result Type) Value {
	checkDivisor(op, y == 0)
	if max(x, y) > math.MaxInt32 || min(x, y) < math.MinInt32 { // int64 itself might overflow
		return fitExact(exactOperation(op, decimal.NewFromInt(x), decimal.NewFromInt(y), 0), result)
	}
	if op == '%' {
		return OfInt(x % y)
	}
	return fitInteger(operate(op, x, y), result)
}

func operate[T int64 | float64](op byte, x, y T) T {
	checkDivisor(op, y == 0)
	switch op {
	case '+':
		return x + y
	case '-':
		return x - y
	case '*':
		return x * y
	}
	return x / y
}

func exactOperation(op byte, x, y decimal.Decimal, scale int) decimal.Decimal {
	checkDivisor(op, y.IsZero())
	switch op {
	case '+':
		return x.Add(y)
	case '-':
		return x.Sub(y)
	case '*':
		return x.Mul(y)
	case '/':
		quotient, _ := x.QuoRem(y, int32(scale))
		return quotient
	}
	return x.Mod(y)
}

// Negate returns minus a non-NULL number.
func Negate(v Value, t Type) Value {
	if t.Family() == Floats {
		return OfFloat(-v.Float())
	}
	return fitExact(v.exact(t).Neg(), t)
}
