package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"net/url"
	"testing"
	"time"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/mysql/binlog"
)

// selfSigned returns the files of a certificate for loopback, which is its own authority.
func (p *pipeline) selfSigned() (certificateFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	p.must(err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	p.must(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	p.must(err)
	file := func(kind string, der []byte) string {
		return p.secretFile(string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	return file("CERTIFICATE", certificate), file("PRIVATE KEY", keyDER)
}

func TestBothConnectionsToMySQLAreEncryptedAndChecked(t *testing.T) {
	forEachFlavor(t, func(t *testing.T, flavor string) {
		certificate, key := (&pipeline{t: t}).selfSigned()
		server := testenv.StartMySQL(t, flavor, "--ssl-ca="+certificate, "--ssl-cert="+certificate, "--ssl-key="+key)
		p := newMySQLPipeline(t, server.NewDatabase(t), testenv.SQLite(t))
		p.exec("CREATE TABLE T (id int PRIMARY KEY)")
		p.newReader(logRights, "SELECT ON T")
		with := func(options string) *pipeline { return p.loggedInAs(p.Name, readerPassword, options) }
		var rows []string
		streams := func(options, id string) {
			t.Helper()
			// That empties MySQL's cache of passwords, so that the login takes its long way.
			p.exec("FLUSH PRIVILEGES")
			with(options).sync()
			p.exec("INSERT T VALUES (" + id + ")")
			with(options).sync()
			rows = append(rows, id)
			p.expect("T", rows...)
		}
		// openBinlog makes the replication connection alone. Otherwise the other one meets each refusal first.
		openBinlog := func(config *tls.Config) error {
			p.exec("FLUSH PRIVILEGES")
			log := binlog.Server{
				MariaDB: p.MariaDB, Address: server.Address, User: p.Name, Password: readerPassword, TLS: config, Dial: new(net.Dialer).DialContext,
				IdentitySQL: "SELECT 'any'", Admit: func(string) error { return nil },
			}
			none, err := log.ParseSet("")
			p.must(err)
			reader, err := log.Open(t.Context(), source.BinlogOffset{Byte: 4}, none)
			if err == nil {
				reader.Close()
			}
			return err
		}

		if !p.MariaDB {
			p.exec("ALTER USER " + p.Name + " IDENTIFIED WITH caching_sha2_password BY '" + readerPassword + "'")
		}
		streams("", "1")
		p.must(openBinlog(nil))

		p.exec("ALTER USER " + p.Name + " REQUIRE SSL")
		trusting := "tls_ca=" + url.QueryEscape(certificate)
		stranger, _ := p.selfSigned()
		with("").run(2, "produce", "--once").expectMessage("requires TLS")
		for _, options := range []string{"tls=true", "tls_ca=" + url.QueryEscape(stranger), trusting + "&tls_server_name=other"} {
			with(options).run(2, "produce", "--once").expectMessage("cannot trust")
		}
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](openBinlog(&tls.Config{ServerName: "127.0.0.1"})); !untrusted {
			t.Error("the replication connection did not refuse an unknown authority")
		}
		streams(trusting, "2")
		streams("tls=skip-verify", "3")

		p.exec("ALTER USER " + p.Name + " REQUIRE X509")
		with(trusting).run(2, "produce", "--once").expectMessage("refused the login")
		streams(trusting+"&tls_cert="+url.QueryEscape(certificate)+"&tls_key="+url.QueryEscape(key), "4")
	})
}
