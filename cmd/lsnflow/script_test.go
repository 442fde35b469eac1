package main

import (
	"context"
	"io"
	"strings"
	"testing"
)

func TestOnlyAYesGoesOn(t *testing.T) {
	for answer, goesOn := range map[string]bool{"y\n": true, " YES\r\n": true, "\n": false, "": false, "no\n": false, "yesterday\n": false} {
		if err := askToGoOn(t.Context(), strings.NewReader(answer), io.Discard); (err == nil) != goesOn {
			t.Errorf("the answer %q gives %v", answer, err)
		}
	}
	silent, keyboard := io.Pipe()
	defer func() { _ = keyboard.Close() }()
	interrupted, interrupt := context.WithCancel(t.Context())
	interrupt()
	if askToGoOn(interrupted, silent, io.Discard) == nil {
		t.Error("an interrupt goes on")
	}
}
