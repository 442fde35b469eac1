package schema

import (
	"math/rand/v2"
	"testing"
)

func TestADateTimeHasTheTextOfItsLayout(t *testing.T) {
	r := rand.New(rand.NewPCG(16, 2))
	values := []Value{IntValue(0), IntValue(1), IntValue(lastTick)}
	for range 1000 {
		values = append(values, IntValue(r.Int64N(lastTick)))
	}
	for _, v := range values {
		for scale := range maxTimeScale + 1 {
			if got, want := string(appendDateTime(nil, v, scale)), v.Time().Format(timeLayout(KindDateTime, scale)); got != want {
				t.Fatalf("got %s, want %s", got, want)
			}
		}
		if got, ok := dateTimeText().decode(0, appendDateTime(nil, v, maxTimeScale)); !ok || got != v {
			t.Fatalf("%v came back as %v", v, got)
		}
	}
	for _, text := range []string{"", "2024-01-02T03:04:05", "2024-02-30T03:04:05.0000000", "2024-01-02T03:04:05.0+01:00"} {
		if _, ok := dateTimeText().decode(0, []byte(text)); ok {
			t.Errorf("%q was taken", text)
		}
	}
}
