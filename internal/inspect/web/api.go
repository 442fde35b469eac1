package web

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"path"
	"strconv"
	"time"
)

var ownTypes = map[string]string{".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml"}

// withOwnTypes does not trust the system's list of media types, in which Windows can have scripts as plain text.
func withOwnTypes(files http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if mediaType, known := ownTypes[path.Ext(r.URL.Path)]; known {
			w.Header().Set("Content-Type", mediaType)
		}
		files.ServeHTTP(w, r)
	})
}

// serveStatus waits for the first survey, so that a script never gets an empty answer.
func (s *Server) serveStatus(w http.ResponseWriter, r *http.Request) {
	select {
	case <-s.watcher.ready:
		latest := s.watcher.latest.Load()
		setAge(w, latest)
		writeJSON(w, latest.status)
	case <-r.Context().Done():
	}
}

// serveOverview answers at once, with no content before the first survey or if the viewer has the latest.
func (s *Server) serveOverview(w http.ResponseWriter, r *http.Request) {
	latest := s.watcher.latest.Load()
	if latest != nil {
		setAge(w, latest)
	}
	if latest == nil || r.FormValue("have") == strconv.FormatInt(latest.taken.UnixMilli(), 10) {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	writeJSON(w, latest.overview)
}

func (s *Server) serveTable(serving context.Context, w http.ResponseWriter, r *http.Request) {
	latest, name := s.watcher.latest.Load(), r.FormValue("name")
	if latest == nil || latest.tables[name] == nil {
		http.Error(w, "the pipeline has no such table", http.StatusNotFound)
		return
	}
	page := latest.tables[name].page()
	events, err := s.recent.of(serving, latest, latest.tables[name].known.Stored)
	page.Events = events
	if err != nil {
		page.EventsError = err.Error()
	}
	encoded, err := encode(page)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	writeJSON(w, encoded)
}

// setAge goes by this machine's clock alone, so a viewer's wrong clock cannot make old data look fresh.
func setAge(w http.ResponseWriter, latest *snapshot) {
	w.Header().Set("Age", strconv.Itoa(int(time.Since(latest.taken).Seconds())))
}

func writeJSON(w http.ResponseWriter, encoded []byte) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(encoded) // the viewer has gone
}

// encode writes JSON as the commands do.
func encode(value any) ([]byte, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return encoded.Bytes(), err
}
