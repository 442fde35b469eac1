package config

import (
	"io"
	"log/slog"
)

// Logger returns a logger of the chosen level and format. From then on, Kafka gives it to the Kafka client too.
func (s *Settings) Logger(w io.Writer) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(s.LogLevel)) // Load admits only names that slog knows
	options := &slog.HandlerOptions{Level: level}
	var handler slog.Handler = slog.NewTextHandler(w, options)
	if s.LogFormat == "json" {
		handler = slog.NewJSONHandler(w, options)
	}
	s.logger = slog.New(handler)
	return s.logger
}
