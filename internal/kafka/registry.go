package kafka

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-retryablehttp"
	"github.com/klauspost/compress/s2"
	"github.com/twmb/franz-go/pkg/sr"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/lsnflow/lsnflow/internal/fault"
)

// ErrNoSchema matches errors for an id or a subject that the registry does not have.
var ErrNoSchema = errors.New("the registry has no such schema")

// registryRequests is how many requests AskRegistry has under way.
const registryRequests = 8

// AskRegistry calls ask for several items at a time, so that a start does not wait out a round trip for each table.
// It returns the first error.
func AskRegistry[T any](ctx context.Context, items []T, ask func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(registryRequests)
	for _, item := range items {
		group.Go(func() error { return ask(ctx, item) })
	}
	return group.Wait()
}

// Registry is a Confluent-compatible schema registry. It is safe for concurrent use.
type Registry struct {
	client *sr.Client
	host   string

	// writing admits one registration at a time: several at once jam Apicurio Registry 2.3.
	writing *semaphore.Weighted

	mu sync.Mutex
	// texts holds schemas by id. They are packed, as those of thousands of tables would be much of a worker's memory.
	texts map[int][]byte
}

func newRegistry(config Config) (*Registry, error) {
	address, isHTTP := parseHTTP(config.RegistryURL)
	if !isHTTP {
		return nil, fault.Settings("LSNFLOW_REGISTRY_URL must be a schema registry's address, such as http://localhost:8081")
	}
	user, password := config.RegistryUsername, config.RegistryPassword
	if user == "" {
		user = address.User.Username()
		password, _ = address.User.Password()
	}
	address.User = nil
	var transport http.RoundTripper = newTransport(config.TLS)
	if user != "" && !config.RegistryAllowPlaintextPassword {
		if err := checkPlaintextRegistry(address); err != nil {
			return nil, err
		}
		transport = guardedTransport{transport}
	}
	options := []sr.ClientOpt{sr.URLs(address.String()), sr.HTTPClient(rateLimitedClient(transport))}
	if user != "" {
		options = append(options, sr.BasicAuth(user, password))
	}
	client, err := sr.NewClient(options...)
	return &Registry{client: client, host: address.Host, writing: semaphore.NewWeighted(1), texts: map[int][]byte{}}, err
}

// rateLimitedClient repeats a request that got a 429, after its Retry-After. Other failures end the caller's session.
func rateLimitedClient(transport http.RoundTripper) *http.Client {
	const (
		attemptTimeout = 15 * time.Second
		shortestWait   = 250 * time.Millisecond
		longestWait    = 30 * time.Second
	)
	retrying := &retryablehttp.Client{
		HTTPClient:   &http.Client{Transport: transport, Timeout: attemptTimeout},
		RetryMax:     6,
		RetryWaitMin: shortestWait,
		RetryWaitMax: longestWait,
		Backoff:      retryablehttp.DefaultBackoff,
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
		CheckRetry: func(_ context.Context, response *http.Response, _ error) (bool, error) {
			limited := response != nil && response.StatusCode == http.StatusTooManyRequests
			return limited && retryablehttp.DefaultBackoff(shortestWait, longestWait, 0, response) <= longestWait, nil
		},
	}
	client := retrying.StandardClient()
	client.Timeout = longestWait + attemptTimeout
	return client
}

func (r *Registry) ping(ctx context.Context) error {
	_, err := r.client.Subjects(sr.WithParams(ctx, sr.SubjectPrefix("lsnflow.ping")))
	if fault.Permanent(err) {
		return err
	}
	switch status(err) {
	case http.StatusOK, http.StatusForbidden: // the right to list subjects is not needed
		return nil
	case http.StatusUnauthorized:
		return r.explain("log in", err)
	}
	return fault.New(fault.Unavailable, "cannot use the schema registry at %s: %w", r.host, err).Fix("check LSNFLOW_REGISTRY_URL")
}

// Register returns the id of a schema, which it adds to the subject if it is new there. It reads first, so a start that
// was cut short spends none of the registry's rate limit on the writes that it has made. Nothing is remembered that a
// wiped or restored registry could make false.
func (r *Registry) Register(ctx context.Context, subject, schema string) (int, error) {
	step := "register a schema for " + subject
	id, err := r.find(ctx, subject, schema)
	if code := status(err); code == http.StatusOK || code == 0 {
		return id, r.explain(step, err)
	}
	if err := r.writing.Acquire(ctx, 1); err != nil {
		return 0, r.explain(step, err)
	}
	defer r.writing.Release(1)
	id, err = r.client.RegisterSchema(ctx, subject, sr.Schema{Schema: schema}, -1, -1)
	if code := status(err); code == http.StatusConflict || code == http.StatusUnprocessableEntity {
		return 0, explainRejection(subject, err)
	}
	return id, r.explain(step, err)
}

// find returns the id that a schema has in a subject.
func (r *Registry) find(ctx context.Context, subject, schema string) (int, error) {
	found, err := r.client.SchemaByVersion(ctx, subject, -1)
	if err == nil && found.Schema.Schema != schema { // the registry may keep it in another spelling
		found, err = r.client.LookupSchema(ctx, subject, sr.Schema{Schema: schema})
	}
	return found.ID, err
}

// Confluent's error codes, which come with status 422.
const (
	operationNotPermitted = 42205
	schemaTooLarge        = 42209
)

// RelaxRemedy is the remedy for an incompatible schema, as a format that takes the subject.
const RelaxRemedy = `once the topic's readers can take it, relax the subject's rule (PUT {"compatibility":"NONE"} to /config/%s)`

// explainRejection advises a weaker rule only for an incompatible schema, which alone has status 409.
func explainRejection(subject string, err error) error {
	answer, _ := errors.AsType[*sr.ResponseError](err)
	remedy := "check that the registry takes Avro schemas, and what its validity rule asks for"
	switch {
	case answer.StatusCode == http.StatusConflict:
		remedy = fmt.Sprintf(RelaxRemedy, subject)
	case answer.ErrorCode == operationNotPermitted:
		remedy = fmt.Sprintf(`make the subject writable (PUT {"mode":"READWRITE"} to /mode/%s)`, subject)
	case answer.ErrorCode == schemaTooLarge:
		remedy = "raise the registry's limit on a schema's size, or leave columns out with LSNFLOW_EXCLUDE_COLUMNS"
	}
	return fault.New(fault.Registry, "the schema registry rejects the new schema for subject %s: %w", subject, err).
		Fix("%s, and start again", remedy)
}

// Latest returns a subject's newest schema and its id.
func (r *Registry) Latest(ctx context.Context, subject string) (int, string, error) {
	latest, err := r.client.SchemaByVersion(ctx, subject, -1)
	return latest.ID, latest.Schema.Schema, r.explain("read subject "+subject, err)
}

// Schema returns the schema that has an id.
func (r *Registry) Schema(ctx context.Context, id int) (string, error) {
	r.mu.Lock()
	packed, known := r.texts[id]
	r.mu.Unlock()
	if known {
		text, err := s2.Decode(nil, packed)
		return string(text), err
	}
	found, err := r.client.SchemaByID(ctx, id)
	if err != nil {
		return "", r.explain(fmt.Sprintf("read schema %d", id), err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.texts[id] = slices.Clone(s2.EncodeBetter(nil, []byte(found.Schema)))
	return found.Schema, nil
}

// Forget empties the cache of schemas, so that a registry that was wiped or restored shows.
func (r *Registry) Forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.texts)
}

func (r *Registry) explain(step string, err error) error {
	switch status(err) {
	case http.StatusOK:
		return nil
	case http.StatusNotFound:
		return fmt.Errorf("%s: %w", step, ErrNoSchema)
	case http.StatusUnauthorized:
		return fault.Settings("the schema registry at %s refused the login", r.host).
			Fix("check LSNFLOW_REGISTRY_USERNAME and LSNFLOW_REGISTRY_PASSWORD")
	case http.StatusForbidden:
		return fault.New(fault.KafkaRights, "%s: the schema registry at %s forbids it", step, r.host).
			Fix("grant access to the subjects that `lsnflow plan` lists")
	}
	return fmt.Errorf("%s at the schema registry: %w", step, err)
}

// status returns the HTTP status behind err, or zero if no answer came.
func status(err error) int {
	var response *sr.ResponseError
	switch {
	case err == nil:
		return http.StatusOK
	case errors.As(err, &response):
		return response.StatusCode
	}
	return 0
}

// Accepts reports whether a subject's rule lets a schema follow its newest one. It registers nothing.
func (r *Registry) Accepts(ctx context.Context, subject, schema string) (bool, error) {
	result, err := r.client.CheckCompatibility(ctx, subject, -1, sr.Schema{Schema: schema})
	if status(err) == http.StatusNotFound {
		return true, nil
	}
	return result.Is, r.explain("check a schema against "+subject, err)
}
