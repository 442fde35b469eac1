package browser

import (
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
)

// deadServer returns an address that hangs up on every client.
func deadServer(p *pipeline) string {
	p.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	p.must(err)
	p.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	return listener.Addr().String()
}

func sourcePassword(p *pipeline) string {
	p.t.Helper()
	address, err := url.Parse(p.settings().SourceURL)
	p.must(err)
	password, _ := address.User.Password()
	return password
}

func TestAServerThatIsDown(t *testing.T) {
	t.Parallel()
	p := newPipeline(t)
	p.create("T", "id int PRIMARY KEY", "1")
	p.startWorkers()
	dead, working, page := deadServer(p), p.settings(), p.serve()
	b := open(t, page)
	b.expect("#verdict", "Healthy")

	p.set("SOURCE_URL=sqlserver://reader:secret-one@" + dead + "?database=shop")
	b.expect("#verdict", "Source down")
	b.expect("#problems", "A server does not answer", dead, "Fix:")
	b.expect("#tables tbody", "dbo.T cdc mirror streaming –")
	b.look("source-down")

	p.set("KAFKA_BROKERS="+dead, "DEST_URL=postgres://writer:secret-two@"+dead+"/warehouse")
	b.expect("#flow", "Source down", "Producer – not known", "Kafka down", "Consumer – not known", "Destination down")
	b.expect("#tables", "not known until")
	b.expectCount(".problem", 3)
	b.look("all-down")
	p.expectNowhere(page, nil, "secret-")

	p.set("SOURCE_URL="+working.SourceURL, "KAFKA_BROKERS="+strings.Join(working.KafkaBrokers, ","), "DEST_URL="+working.DestURL)
	b.expect("#verdict", "Healthy")
}

// The proxy also shows that the page works below a path.
func TestStaleDataIsCalledStale(t *testing.T) {
	t.Parallel()
	p := newPipeline(t)
	page, err := url.Parse(p.serve())
	p.must(err)
	var old, gone atomic.Bool
	proxy := httputil.NewSingleHostReverseProxy(page)
	proxy.ModifyResponse = func(response *http.Response) error {
		if old.Load() {
			response.Header.Set("Age", "3600")
		}
		if gone.Load() {
			response.StatusCode = http.StatusBadGateway
		}
		return nil
	}
	front := httptest.NewServer(http.StripPrefix("/shop", proxy))
	t.Cleanup(front.Close)
	b := open(t, front.URL+"/shop/")
	b.expect("#verdict", "not started")

	old.Store(true)
	b.expect("header, #stale", "Stale", "Updated 1h ago", "slow or silent", "What you see is stale")
	gone.Store(true)
	b.expect("#stale", "lsnflow ui does not answer", "502")
	b.look("stale")
	old.Store(false)
	gone.Store(false)
	b.expect("#verdict", "not started")
	b.expectCount("#stale[hidden]", 1)
}
