package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	roundTrip = 5 * time.Millisecond
	// linkWindow bounds the replies under way on one connection, as TCP's window does. It allows 800 MB a second.
	linkWindow = 4 << 20

	linkRole        = "link"
	serversVariable = "BENCH_SERVERS"
	brokersVariable = "BENCH_BROKERS"
)

// link is a process with a proxy for each server. A proxy passes requests on at once, and each reply a round trip late.
type link struct {
	// proxies maps each server's host and port to its proxy's.
	proxies map[string]string
	stop    func()
}

// startLink puts proxies in front of servers and Kafka brokers, which are given as host and port.
func startLink(ctx context.Context, servers []string, brokers string) (*link, error) {
	l := &link{}
	var err error
	l.stop, err = startServer(self(ctx, linkRole, serversVariable+"="+strings.Join(servers, ","), brokersVariable+"="+brokers), &l.proxies)
	return l, err
}

// across returns settings that name the proxies in place of their servers.
func (l *link) across(settings []string) []string {
	var pairs, moved []string
	for server, proxy := range l.proxies {
		pairs = append(pairs, server, proxy)
	}
	for _, setting := range settings {
		moved = append(moved, strings.NewReplacer(pairs...).Replace(setting))
	}
	return moved
}

// serveLink runs the proxies until standard input closes.
func serveLink(ctx context.Context) error {
	proxies := map[string]string{}
	listeners := map[string]net.Listener{}
	brokers := strings.Split(os.Getenv(brokersVariable), ",")
	servers := strings.Split(os.Getenv(serversVariable), ",")
	for _, server := range append(servers, brokers...) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		listeners[server], proxies[server] = listener, listener.Addr().String()
	}
	var aliases brokerAliases
	for _, broker := range brokers {
		aliases = append(aliases, [2][]byte{kafkaAddress(broker), kafkaAddress(proxies[broker])})
	}
	for _, server := range servers {
		go proxy(listeners[server], server, readArrived)
	}
	for _, broker := range brokers {
		go proxy(listeners[broker], broker, aliases.readReply)
	}
	if err := json.NewEncoder(os.Stdout).Encode(proxies); err != nil {
		return err
	}
	awaitOrphaning(ctx)
	return nil
}

// replyReader returns the next bytes that a server has sent, in a slice of their own.
type replyReader func(*bufio.Reader) ([]byte, error)

func proxy(listener net.Listener, server string, read replyReader) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go carry(client, server, read)
	}
}

func carry(client net.Conn, address string, read replyReader) {
	defer client.Close()
	time.Sleep(roundTrip) // TCP's handshake
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	type reply struct {
		bytes []byte
		due   time.Time
	}
	replies, window := make(chan reply, 4096), semaphore.NewWeighted(linkWindow)
	go func() {
		defer close(replies)
		for from := bufio.NewReaderSize(server, 256<<10); ; {
			data, err := read(from)
			if err != nil || window.Acquire(context.Background(), min(int64(len(data)), linkWindow)) != nil {
				return
			}
			replies <- reply{data, time.Now().Add(roundTrip)}
		}
	}()
	for r := range replies {
		time.Sleep(time.Until(r.due))
		_, _ = client.Write(r.bytes) // if the client has gone, the copy above ends the replies
		window.Release(min(int64(len(r.bytes)), linkWindow))
	}
}

func readArrived(from *bufio.Reader) ([]byte, error) {
	if _, err := from.Peek(1); err != nil {
		return nil, err
	}
	data := make([]byte, from.Buffered())
	_, err := io.ReadFull(from, data)
	return data, err
}

// brokerAliases pairs each address that a broker advertises with its proxy's, so that clients stay on the link.
type brokerAliases [][2][]byte

// kafkaAddress returns host and port as Kafka's replies spell them. All are of one length on loopback.
func kafkaAddress(address string) []byte {
	parsed := netip.MustParseAddrPort(address)
	return binary.BigEndian.AppendUint32([]byte(parsed.Addr().String()), uint32(parsed.Port()))
}

func (aliases brokerAliases) readReply(from *bufio.Reader) ([]byte, error) {
	size, err := from.Peek(4)
	if err != nil {
		return nil, err
	}
	reply := make([]byte, 4+binary.BigEndian.Uint32(size))
	if _, err := io.ReadFull(from, reply); err != nil {
		return nil, err
	}
	for _, alias := range aliases {
		for at := bytes.Index(reply, alias[0]); at >= 0; at = bytes.Index(reply, alias[0]) {
			copy(reply[at:], alias[1])
		}
	}
	return reply, nil
}
