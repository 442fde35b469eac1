//go:build unix

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// servers is all that the workers connect to. Kafka and PostgreSQL are a set of deploy/local-services.sh.
type servers struct {
	dir, root string
	// binary is lsnflow. It is built unless it is given.
	binary      string
	brokers     []string
	postgresURL string
	source      source
	registry    *registry
	admin       *kadm.Client
}

func (s *servers) setDir() string { return filepath.Join(s.dir, "services") }

var exported = regexp.MustCompile(`(?m)^export (\w+)='(.*)'$`)

func (s *servers) start(ctx context.Context) error {
	root, err := exec.CommandContext(ctx, "go", "list", "-f", "{{.Module.Dir}}", "github.com/lsnflow/lsnflow/schema").Output()
	if err != nil {
		return fmt.Errorf("find lsnflow's source: %w; run the campaign inside a checkout", err)
	}
	s.root = strings.TrimSpace(string(root))
	if err := s.build(ctx); err != nil {
		return err
	}
	if err := s.launch(ctx, fmt.Sprint(brokerCount)); err != nil {
		return err
	}
	settings, err := s.script("env")
	if err != nil {
		return err
	}
	for _, match := range exported.FindAllStringSubmatch(settings, -1) {
		switch match[1] {
		case "LSNFLOW_TEST_KAFKA_BROKERS":
			s.brokers = strings.Split(match[2], ",")
		case "LSNFLOW_TEST_POSTGRES_URL":
			s.postgresURL = match[2]
		}
	}
	if len(s.brokers) != brokerCount || s.postgresURL == "" {
		return errors.New("local-services.sh env did not name three brokers and PostgreSQL")
	}
	if s.admin, err = kadm.NewOptClient(kgo.SeedBrokers(s.brokers...), kgo.MetadataMinAge(100*time.Millisecond)); err != nil {
		return err
	}
	s.registry = newRegistry()
	return nil
}

func (s *servers) build(ctx context.Context) error {
	if s.binary != "" {
		return nil
	}
	s.binary = filepath.Join(s.dir, "lsnflow")
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", s.binary, "./cmd/lsnflow")
	build.Dir = s.root
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build lsnflow: %w\n%s", err, output)
	}
	return nil
}

// launch starts a server, or the set. On a busy machine a broker may give up on its quorum, or be late, so it tries again.
func (s *servers) launch(ctx context.Context, what string) (err error) {
	for range 3 {
		if _, err = s.script("start", what); err == nil || ctx.Err() != nil {
			break
		}
	}
	return err
}

// script runs local-services.sh to its end. Cut short, it could leave a server whose id nobody has.
func (s *servers) script(args ...string) (string, error) {
	command := exec.Command(filepath.Join(s.root, "deploy", "local-services.sh"), args...)
	// Short-lived brokers start much sooner without the optimising compiler.
	command.Env = append(os.Environ(), "LSNFLOW_SERVICES_DIR="+s.setDir(), "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1")
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	output, err := command.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("local-services.sh %s: %w\n%s", strings.Join(args, " "), err, output)
	}
	return string(output), nil
}

// postgresTool runs one of PostgreSQL's client programs on the destination, and returns its output.
func (s *servers) postgresTool(ctx context.Context, input, tool string, args ...string) ([]byte, error) {
	var complaints bytes.Buffer
	command := exec.CommandContext(ctx, tool, append(args, "--dbname="+s.postgresURL)...)
	command.Stdin = strings.NewReader(input)
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", tool, err, &complaints)
	}
	return output, nil
}

// close stops the servers, and keeps their logs.
func (s *servers) close() error {
	if s.admin != nil {
		s.admin.Close()
		s.registry.close()
	}
	var errs []error
	if s.source != nil {
		errs = append(errs, s.source.close())
	}
	if s.root == "" {
		return nil
	}
	logs, _ := filepath.Glob(filepath.Join(s.setDir(), "*.log")) // the pattern is well formed
	for _, path := range logs {
		errs = append(errs, os.Rename(path, filepath.Join(s.dir, filepath.Base(path))))
	}
	_, err := s.script("stop")
	return errors.Join(append(errs, err)...)
}
