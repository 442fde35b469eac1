//go:build unix

package main

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// service is the kind of server behind a proxy.
type service string

const (
	sourceService      service = "source"
	destinationService service = "destination"
	registryService    service = "registry"
	brokerService      service = "broker"
)

// verdict says what becomes of a request.
type verdict int

const (
	deliver   verdict = iota
	loseReply         // the server gets it, and the connection breaks when the server answers
	discard           // the connection breaks first
)

// proxy carries one worker's connections to one server.
type proxy struct {
	service  service
	listener net.Listener
	// inspect sees each request first, and may hold it up.
	inspect func(request []byte) verdict
	// aliases are the brokers' addresses, and those that the worker is told instead.
	aliases []alias

	mu                                   sync.Mutex
	target                               string
	links                                map[*link]bool
	refuseUntil, delayUntil, silentUntil time.Time
	// swallowed counts the messages that silent connections have not carried.
	swallowed atomic.Int64
}

type alias struct{ actual, told []byte }

type link struct {
	client, server net.Conn
	doomed         atomic.Bool
	// A silent link carries nothing, not even that one end has closed.
	silent atomic.Bool
}

func (l *link) close() {
	l.client.Close()
	l.server.Close()
}

func newProxy(s service, target string, inspect func([]byte) verdict) (*proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	return &proxy{service: s, target: target, listener: listener, inspect: inspect, links: map[*link]bool{}}, err
}

func (p *proxy) address() string { return p.listener.Addr().String() }

// kafkaAddress returns host and port as every Kafka reply spells them. All are of one length on loopback, so replacing
// one with another keeps a reply well formed.
func kafkaAddress(address string) ([]byte, error) {
	parsed, err := netip.ParseAddrPort(address)
	return binary.BigEndian.AppendUint32([]byte(parsed.Addr().String()), uint32(parsed.Port())), err
}

func (p *proxy) serve() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		go p.carry(client)
	}
}

func (p *proxy) carry(client net.Conn) {
	p.mu.Lock()
	target := p.target
	p.mu.Unlock()
	server, err := net.Dial("tcp", target)
	if err != nil {
		client.Close()
		return
	}
	l := &link{client: client, server: server}
	if !p.admit(l, target) {
		l.close()
		return
	}
	go p.carryRequests(l)
	p.carryReplies(l)
}

// hangUp passes on that one end has gone, unless the link is silent.
func (p *proxy) hangUp(l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !l.silent.Load() {
		l.close()
		delete(p.links, l)
	}
}

func (p *proxy) admit(l *link, target string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Now().Before(p.refuseUntil) || target != p.target {
		return false
	}
	l.silent.Store(time.Now().Before(p.silentUntil))
	p.links[l] = true
	return true
}

func (p *proxy) carryRequests(l *link) {
	defer p.hangUp(l)
	var buffer bytes.Buffer
	for {
		request, err := p.read(l.client, &buffer)
		if err != nil {
			return
		}
		if l.silent.Load() {
			p.swallowed.Add(1)
			continue
		}
		switch p.inspect(request) {
		case discard:
			return
		case loseReply:
			l.doomed.Store(true)
		}
		if _, err := l.server.Write(request); err != nil {
			return
		}
	}
}

func (p *proxy) carryReplies(l *link) {
	defer p.hangUp(l)
	var buffer bytes.Buffer
	for {
		reply, err := p.read(l.server, &buffer)
		if err != nil || l.doomed.Load() {
			return
		}
		if l.silent.Load() {
			p.swallowed.Add(1)
			continue
		}
		for _, a := range p.aliases {
			for at := bytes.Index(reply, a.actual); at >= 0; at = bytes.Index(reply, a.actual) {
				copy(reply[at:], a.told)
			}
		}
		p.mu.Lock()
		until := p.delayUntil
		p.mu.Unlock()
		time.Sleep(time.Until(until))
		if _, err := l.client.Write(reply); err != nil {
			return
		}
	}
}

// read returns a whole Kafka message with its size, or for other services whatever has arrived.
func (p *proxy) read(conn net.Conn, buffer *bytes.Buffer) ([]byte, error) {
	buffer.Reset()
	if p.service != brokerService {
		buffer.Grow(32 << 10)
		space := buffer.AvailableBuffer()[:32<<10]
		n, err := conn.Read(space)
		return space[:n], err
	}
	if _, err := io.CopyN(buffer, conn, 4); err != nil {
		return nil, err
	}
	_, err := io.CopyN(buffer, conn, int64(binary.BigEndian.Uint32(buffer.Bytes())))
	return buffer.Bytes(), err
}

// cut breaks every connection and refuses new ones for a time. It returns how many it broke.
func (p *proxy) cut(outage time.Duration) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refuseUntil = time.Now().Add(outage)
	count := len(p.links)
	for l := range p.links {
		l.close()
	}
	clear(p.links)
	return count
}

// redirect ends an outage, and leads new connections to a server.
func (p *proxy) redirect(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target, p.refuseUntil = target, time.Time{}
}

// delay holds the server's replies back for a time.
func (p *proxy) delay(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delayUntil = time.Now().Add(d)
}

// silence makes every connection silent for good, and so too those that are made during the outage.
func (p *proxy) silence(outage time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.silentUntil = time.Now().Add(outage)
	p.swallowed.Store(0)
	for l := range p.links {
		l.silent.Store(true)
	}
}

// cutSilent breaks the silent connections.
func (p *proxy) cutSilent() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		if l.silent.Load() {
			l.close()
			delete(p.links, l)
		}
	}
}

func (p *proxy) close() {
	p.listener.Close()
	p.cut(time.Hour)
}
