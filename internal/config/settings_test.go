package config_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/lsnflow/lsnflow/consumer"
	"github.com/lsnflow/lsnflow/internal/config"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/producer"
	"github.com/lsnflow/lsnflow/schema"
)

// load reads settings that are named without their prefix.
func load(entries ...string) (*config.Settings, error) {
	var environ []string
	for _, entry := range entries {
		environ = append(environ, "LSNFLOW_"+entry)
	}
	return config.Load(environ, "")
}

func mustLoad(t *testing.T, entries ...string) *config.Settings {
	t.Helper()
	s, err := load(entries...)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// wantSettingsError also checks that the message lacks s3cret, which the tests use as a value.
func wantSettingsError(t *testing.T, err error, words ...string) {
	t.Helper()
	if !errors.Is(err, fault.ErrSettings) {
		t.Errorf("got %v, want a settings error with %q", err, words)
		return
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q lacks %q", err, word)
		}
	}
	if strings.Contains(err.Error(), "s3cret") {
		t.Errorf("%q shows the value", err)
	}
}

func TestEverySettingReachesItsWorker(t *testing.T) {
	s := mustLoad(t, "SOURCE_URL=server=db;database=shop", "DEST_URL=sqlite:a.db\r", "KAFKA_BROKERS=a:1, b:2",
		"KAFKA_SASL=scram-sha-512", "KAFKA_USERNAME=ku", "KAFKA_PASSWORD=kp", "REGISTRY_URL=http://r", "REGISTRY_USERNAME=ru",
		"REGISTRY_PASSWORD=rp", "PIPELINE=p", "TABLES=t", "EXCLUDE_TABLES=et", "TOPIC={table}", "TOPIC_PARTITIONS= 4",
		"COLUMNS=t.c", "EXCLUDE_COLUMNS=t.e", "KEY_COLUMNS=t.k", "SKIP_LOAD=s", "START_FROM=2024-01-01",
		"LOAD_ROWS_PER_SECOND=5", "SCHEMA_MODE=Debezium", "ON_NEW_COLUMN=stream", "ON_GAP=RESYNC", "MAX_EVENT_BYTES=1.5 MiB",
		"ON_OVERSIZE=park", "POLL_INTERVAL=2s", "LOAD_CHUNK_ROWS=6", "LOAD_READERS=3", "CUT_EVENTS=7", "CONSISTENCY=key",
		"DEST_TABLE=x.{table}", "DEST_RENAME=a=b, c=d", "DEST_CASE=snake", "ON_REJECT=park", "TOPIC_REPLICAS=5",
		"STALL_TIMEOUT=9s", "ACCEPT_ROW_SECURITY=rs", "DEST_TRIGGERS=skip", "CONFIG=t.yaml",
		"DEST_TIMES=microseconds", "DEST_TIME_ZONE=Asia/Tokyo", "ON_BAD_TEXT=Replace", "ON_DROPPED_COLUMN=drop",
		"KAFKA_ALLOW_PLAINTEXT_PASSWORD=true", "REGISTRY_ALLOW_PLAINTEXT_PASSWORD=true", "KAFKA_OAUTH_TOKEN_URL=https://t",
		"KAFKA_OAUTH_TOKEN_FILE=f", "KAFKA_OAUTH_SCOPES=s1, s2", "KAFKA_OAUTH_EXTENSIONS=x=y")
	kafka := producer.Kafka{
		Brokers: []string{"a:1", "b:2"}, SASL: "SCRAM-SHA-512", Username: "ku", Password: "kp",
		RegistryURL: "http://r", RegistryUsername: "ru", RegistryPassword: "rp",
		TopicReplicas: 5, AllowPlaintextPassword: true, RegistryAllowPlaintextPassword: true, Logger: s.Logger(t.Output()),
		OAuthTokenURL: "https://t", OAuthTokenFile: "f", OAuthScopes: []string{"s1", "s2"}, OAuthExtensions: []string{"x=y"},
	}
	wantProducer := producer.Config{
		SourceURL: "server=db;database=shop", Kafka: kafka, Pipeline: "p", Topic: "{table}", TopicPartitions: 4,
		Tables: []string{"t"}, ExcludeTables: []string{"et"}, SkipLoad: []string{"s"}, Columns: []string{"t.c"},
		ExcludeColumns: []string{"t.e"}, KeyColumns: []string{"t.k"}, StartFrom: "2024-01-01", LoadRowsPerSecond: 5,
		SchemaMode: schema.Debezium, StreamNewColumns: true, ResyncOnGap: true, MaxEventBytes: 3 << 19, ParkOversize: true,
		PollInterval: 2 * time.Second, LoadChunkRows: 6, LoadReaders: 3, CutEvents: 7, StallTimeout: 9 * time.Second, AcceptRowSecurity: []string{"rs"},
		TableFile: "t.yaml",
	}
	if got, err := s.Producer(); err != nil || !reflect.DeepEqual(got, wantProducer) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, wantProducer)
	}
	wantConsumer := consumer.Config{
		DestURL: "sqlite:a.db", Kafka: kafka, Pipeline: "p", Tables: []string{"t"}, ExcludeTables: []string{"et"}, ExcludeColumns: []string{"t.e"},
		Consistency: consumer.KeyConsistency, DestTable: "x.{table}", DestRename: []string{"a=b", "c=d"}, DestCase: "snake",
		ParkRejected: true, SkipTriggers: true, StallTimeout: 9 * time.Second, TableFile: "t.yaml",
		CutTimes: true, DestTimeZone: "Asia/Tokyo", OnBadText: "replace", DropColumns: true,
	}
	if got, err := s.Consumer(); err != nil || !reflect.DeepEqual(got, wantConsumer) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, wantConsumer)
	}
}

func TestAllMissingSettingsAreNamedAtOnce(t *testing.T) {
	_, err := mustLoad(t, "SOURCE_URL= ", "KAFKA_SASL=plain").Producer()
	wantSettingsError(t, err, "LSNFLOW_SOURCE_URL", "LSNFLOW_KAFKA_BROKERS", "LSNFLOW_REGISTRY_URL",
		"LSNFLOW_KAFKA_USERNAME", "LSNFLOW_KAFKA_PASSWORD")
	_, err = mustLoad(t, "KAFKA_PASSWORD=s3cret", "KAFKA_CERT_FILE=c.pem", "REGISTRY_PASSWORD=s3cret").Consumer()
	wantSettingsError(t, err, "LSNFLOW_REGISTRY_USERNAME", "LSNFLOW_DEST_URL", "LSNFLOW_KAFKA_SASL", "LSNFLOW_KAFKA_KEY_FILE")
}

func TestOnlyALoginWithAPasswordNeedsOne(t *testing.T) {
	require := func(entries ...string) error {
		return mustLoad(t, append(entries, "KAFKA_BROKERS=a:1", "REGISTRY_URL=http://r")...).Require(config.Kafka)
	}
	if err := errors.Join(require("KAFKA_SASL=aws_msk_iam"), require("KAFKA_SASL=OAUTHBEARER", "KAFKA_OAUTH_TOKEN_FILE=f")); err != nil {
		t.Error(err)
	}
	wantSettingsError(t, require("KAFKA_SASL=OAUTHBEARER", "KAFKA_OAUTH_TOKEN_URL=https://t"), "KAFKA_USERNAME", "KAFKA_PASSWORD")
	wantSettingsError(t, require("KAFKA_OAUTH_TOKEN_FILE=f"), "LSNFLOW_KAFKA_SASL (OAUTHBEARER)")
}

func TestAllWrongValuesAreNamedAtOnce(t *testing.T) {
	_, err := load("TOPIC_PARTITIONS=0", "LOAD_ROWS_PER_SECOND=-1", "CUT_EVENTS=10,000", "MAX_EVENT_BYTES=1,5MB",
		"POLL_INTERVAL=100", "KAFKA_TLS=s3cret", "ON_GAP=s3cret", "KAFKA_BROKERS=PLAINTEXT://s3cret:9092", "HTTP_ADDR=8080",
		"TABLES=,", "DEST_URL=s3cret", "DEST_URL_FILE=s3cret", "SOURCE_URL_FILE="+writeFile(t, "\n"))
	wantSettingsError(t, err, "TOPIC_PARTITIONS must be a whole", "LOAD_ROWS_PER_SECOND must", "CUT_EVENTS must",
		"MAX_EVENT_BYTES must be a size", "POLL_INTERVAL must", "KAFKA_TLS must", "ON_GAP must be one of stop, resync",
		"KAFKA_BROKERS must", "HTTP_ADDR must", "TABLES holds only commas", "are both set", "SOURCE_URL_FILE names an empty file")
}

func TestPasswordsInURLsNeedNoEncoding(t *testing.T) {
	for written, want := range map[string]string{
		"p@ss": "p@ss", "p@ss#1": "p@ss#1", "12#x": "12#x", "a/b?c=d;$e:f g": "a/b?c=d;$e:f g", "100%": "100%",
		"p%40ss+": "p@ss+", "a%2541": "a%41", "é^[]": "é^[]",
	} {
		const query = "database=shop&app name=me@work"
		got, err := url.Parse(mustLoad(t, "SOURCE_URL=sqlserver://sa:"+written+"@db:1433?"+query).SourceURL)
		if err != nil {
			t.Errorf("%s: %v", written, err)
		} else if password, _ := got.User.Password(); password != want || got.Host != "db:1433" || got.RawQuery != query {
			t.Errorf("%s: got %s", written, got)
		}
	}
	for _, whole := range []string{
		"sqlserver://db:1433?database=shop&user id=me@work", "postgres://me@db:5432/shop", "sqlite:C:/me@work/a.db",
		`Server=db,1433;Password="a:b@c"`,
	} {
		if got := mustLoad(t, "DEST_URL="+whole).DestURL; got != whole {
			t.Errorf("%s became %s", whole, got)
		}
	}
}

func TestTLSFilesGiveMutualTLS(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	defer server.Close()
	keyDER, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	certificate := writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	key := writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})))
	kafka := func(entries ...string) (producer.Kafka, error) {
		return mustLoad(t, append(entries, "KAFKA_BROKERS=a:1", "REGISTRY_URL=http://r")...).Kafka()
	}

	got, err := kafka("KAFKA_CA_FILE="+certificate, "KAFKA_CERT_FILE="+certificate, "KAFKA_KEY_FILE="+key)
	if err != nil {
		t.Fatal(err)
	}
	response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: got.TLS}}).Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()

	if got, err := kafka("KAFKA_TLS=on"); err != nil || got.TLS == nil {
		t.Errorf("TLS without files: got %v, %v", got.TLS, err)
	}
	_, err = kafka("KAFKA_CA_FILE=" + key)
	wantSettingsError(t, err, "LSNFLOW_KAFKA_CA_FILE", "PEM")
	_, err = kafka("KAFKA_CERT_FILE="+key, "KAFKA_KEY_FILE="+certificate)
	wantSettingsError(t, err, "LSNFLOW_KAFKA_CERT_FILE", "LSNFLOW_KAFKA_KEY_FILE")
}

func TestAWrongCountOfReadersIsToldItsRange(t *testing.T) {
	for _, count := range []string{"0", "17", "four"} {
		if _, err := load("LOAD_READERS=" + count); err == nil || !strings.Contains(err.Error(), "from 1 to 16") {
			t.Errorf("%s: got %v", count, err)
		}
	}
}
