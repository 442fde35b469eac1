package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
)

func TestMixHasItsShares(t *testing.T) {
	ctx := t.Context()
	w, err := openWorkload(ctx, sqlServerDialect, testenv.StandIn(t).URL(), sqlServerColumns)
	if err != nil {
		t.Fatal(err)
	}
	defer w.db.Close()
	if err := errors.Join(w.create(ctx, "orders"), w.writeMix(ctx, 1000)); err != nil {
		t.Fatal(err)
	}
	for operation, want := range map[int]int{1: 100, 2: 600, 3: 300, 4: 300} {
		var got int
		err := w.db.QueryRowContext(ctx, "SELECT COUNT(*) FROM cdc.dbo_orders_CT WHERE [__$operation] = @p1", operation).Scan(&got)
		if err != nil || got != want {
			t.Errorf("operation %d: got %d change rows, %v; want %d", operation, got, err, want)
		}
	}
	if d, err := w.digestOf(ctx, "orders"); err != nil || d[0] != 500 {
		t.Errorf("got the digest %v, %v; want 500 rows", d, err)
	}
}

func TestReportGivesMediansRatiosAndNulls(t *testing.T) {
	var r report
	for _, rate := range []float64{90, 10, 30} {
		r.add("ours", rate)
		r.add("theirs", rate+10)
	}
	r.addRatio("ratio", "ours", "theirs")
	r.addNull("peer", errors.New("no Java"))
	var text bytes.Buffer
	var got struct {
		Ours, Ratio float64
		Peer        json.RawMessage
		Stopped     map[string]string
	}
	if err := errors.Join(r.print(&text, true), json.Unmarshal(text.Bytes(), &got)); err != nil {
		t.Fatal(err)
	}
	if got.Ours != 30 || got.Ratio != 0.75 || string(got.Peer) != "null" || got.Stopped["peer"] != "no Java" {
		t.Errorf("got %s", &text)
	}
}
