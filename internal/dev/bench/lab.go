package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"
)

// lab is what all figures share: the binary, Kafka, PostgreSQL and the report.
type lab struct {
	options
	report report
	// root is the module's directory, and scratch one that is deleted at the end.
	root, scratch string
	ownsServices  bool

	brokers, postgresURL string
	postgres             *pgx.Conn
}

func (l *lab) open(ctx context.Context) (err error) {
	if l.root, err = output(exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/lsnflow/lsnflow")); err != nil {
		return fmt.Errorf("%w; run the benchmark inside lsnflow's source tree", err)
	}
	if l.scratch, err = os.MkdirTemp("", "lsnflow-bench-"); err != nil {
		return err
	}
	if l.binary == "" {
		log.Println("building lsnflow")
		l.binary = filepath.Join(l.scratch, "lsnflow")
		if _, err := output(exec.CommandContext(ctx, "go", "build", "-C", l.root, "-o", l.binary, "./cmd/lsnflow")); err != nil {
			return err
		}
	}
	if l.directory == "" {
		log.Println("starting Kafka and PostgreSQL")
		// Beside scratch, which PostgreSQL's user may not enter.
		l.directory, l.ownsServices = l.scratch+"-services", true
		if _, err := l.services(ctx, "start"); err != nil {
			return err
		}
	}
	variables, err := l.services(ctx, "env")
	if err != nil {
		return err
	}
	l.brokers, l.postgresURL = exported(variables, "LSNFLOW_TEST_KAFKA_BROKERS"), exported(variables, "LSNFLOW_TEST_POSTGRES_URL")
	l.postgres, err = pgx.Connect(ctx, l.postgresURL)
	return err
}

// exported returns one of the variables that the script's env prints.
func exported(variables, name string) string {
	_, rest, _ := strings.Cut(variables, name+"='")
	text, _, _ := strings.Cut(rest, "'")
	return text
}

func (l *lab) services(ctx context.Context, command string) (string, error) {
	script := exec.CommandContext(ctx, filepath.Join(l.root, "deploy", "local-services.sh"), command)
	script.Env = append(os.Environ(), "LSNFLOW_SERVICES_DIR="+l.directory)
	return output(script)
}

func (l *lab) close() {
	ctx := context.Background()
	if l.postgres != nil {
		_ = l.postgres.Close(ctx)
	}
	if l.ownsServices {
		if _, err := l.services(ctx, "stop"); err != nil {
			log.Println(err)
		}
	}
	_ = os.RemoveAll(l.scratch)
}

// settle has PostgreSQL write out what earlier runs left, so that the next does not pay for it.
func (l *lab) settle(ctx context.Context) error {
	_, err := l.postgres.Exec(ctx, "CHECKPOINT")
	return err
}
