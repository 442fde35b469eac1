//go:build unix

package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
)

// registry is a schema registry whose whole content can be replaced.
type registry struct {
	front   *httptest.Server
	current atomic.Pointer[schemaStore]
	stores  []*schemaStore
}

// schemaStore is one content of the registry. Its client still reaches it after it has been replaced.
type schemaStore struct {
	*srfake.Registry
	client *sr.Client
}

func newRegistry() *registry {
	r := new(registry)
	r.current.Store(r.newStore())
	r.front = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.current.Load().Handler().ServeHTTP(w, request)
	}))
	return r
}

func (r *registry) newStore() *schemaStore {
	store := &schemaStore{Registry: srfake.New()}
	store.client, _ = sr.NewClient(sr.URLs(store.URL())) // it fails only without a URL
	r.stores = append(r.stores, store)
	return store
}

func (r *registry) URL() string { return r.front.URL }

func (r *registry) close() {
	r.front.Close()
	for _, store := range r.stores {
		store.Close()
	}
}

// shiftRegistry restores the registry with higher ids, and restarts the workers. The remedy is to restore it with its own.
func (i *incident) shiftRegistry(ctx context.Context) error {
	r := i.servers.registry
	right, shifted := r.current.Load(), r.newStore()
	// One gives a table's value id to a key schema, and two to another table's value schema.
	shift := 1 + i.random.IntN(2)
	subjects, err := right.client.Subjects(ctx)
	if err != nil {
		return err
	}
	for _, subject := range subjects {
		versions, err := right.client.Schemas(ctx, subject)
		if err != nil {
			return err
		}
		for _, v := range versions {
			shifted.SeedSchema(subject, v.Version, v.ID+shift, v.Schema)
		}
	}
	i.choice = "restore that with its ids"
	i.byHand = map[string]func(){i.choice: func() { r.current.Store(right) }}
	i.producers.stop()
	if err := i.replaceRegistry(ctx, shifted); err != nil {
		return err
	}
	i.producers.start(ctx)
	return i.awaitStop(ctx, i.producers)
}

// wipeRegistry empties the registry for good, under a running producer. The remedy is to start every topic afresh.
func (i *incident) wipeRegistry(ctx context.Context) error {
	i.choice = "delete topic"
	// No destination can have the changes that go unread with a topic.
	i.workload.restPast(true)
	if err := i.awaitSound(ctx); err != nil {
		return err
	}
	if err := i.replaceRegistry(ctx, i.servers.registry.newStore()); err != nil {
		return err
	}
	return i.awaitStop(ctx, i.producers)
}

// replaceRegistry returns once the consumers have stopped. It restarts them, since running ones have the schemas already.
func (i *incident) replaceRegistry(ctx context.Context, store *schemaStore) error {
	// This ties every topic in the archive to the schemas that it was written with.
	if err := i.archive.read(ctx); err != nil {
		return err
	}
	const cause = `registry.* wiped or restored`
	i.stops.allow(i.producers, exitNeedsPerson, cause)
	i.stops.allow(i.consumers, exitNeedsPerson, cause)
	i.consumers.stop()
	i.servers.registry.current.Store(store)
	i.consumers.start(ctx)
	return i.awaitStop(ctx, i.consumers)
}
