package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// connectJava is what Kafka's own scripts give a Connect worker.
var connectJava = []string{
	"-Xms256M", "-Xmx2G", "-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
	"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15",
}

// connect is a Kafka Connect worker with Debezium's plugins.
type connect struct {
	url, registry string
	pid           int
	stop          func()
}

// fetchConnect returns a cached directory with the worker's jars, and the plugins below it.
func (l *lab) fetchConnect(ctx context.Context) (string, error) {
	pom := filepath.Join(l.root, "internal", "dev", "bench", "pom.xml")
	text, err := os.ReadFile(pom)
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	home := filepath.Join(cache, "lsnflow", fmt.Sprintf("connect-%.6x", sha256.Sum256(text)))
	if _, err := os.Stat(home); err == nil {
		return home, nil
	}
	log.Println("fetching Kafka Connect and Debezium into", home)
	partial := home + "." + uniqueName()
	defer func() { _ = os.RemoveAll(partial) }()
	if text, err := exec.CommandContext(ctx, "mvn", "-B", "-q", "-f", pom, "-DoutputDirectory="+partial,
		"org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies").CombinedOutput(); err != nil {
		return "", fmt.Errorf("mvn: %w\n%s", err, ending(text))
	}
	plugins := filepath.Join(partial, "plugins")
	if err := os.Mkdir(plugins, 0o755); err != nil {
		return "", err
	}
	archives, _ := filepath.Glob(filepath.Join(partial, "*-plugin.tar.gz"))
	for _, archive := range archives {
		if _, err := output(exec.CommandContext(ctx, "tar", "-xzf", archive, "-C", plugins)); err != nil {
			return "", err
		}
	}
	return home, os.Rename(partial, home)
}

func (t *trial) startConnect(ctx context.Context) (*connect, error) {
	home, err := t.fetchConnect(ctx)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	c := &connect{url: "http://" + listener.Addr().String(), registry: t.Registry}
	listener.Close()
	files := filepath.Join(t.scratch, uniqueName())
	if err := os.WriteFile(files+".properties", []byte(strings.Join([]string{
		"bootstrap.servers=" + t.brokers, "listeners=" + c.url, "offset.storage.file.filename=" + files + ".offsets",
		"plugin.path=" + filepath.Join(home, "plugins"), "plugin.discovery=service_load", "offset.flush.interval.ms=10000",
		"key.converter=org.apache.kafka.connect.json.JsonConverter", "value.converter=org.apache.kafka.connect.json.JsonConverter",
	}, "\n")), 0o600); err != nil {
		return nil, err
	}
	running, cancel := context.WithCancel(ctx)
	java := command(running, nil, "java", append(connectJava, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-cp", filepath.Join(home, "*"), "org.apache.kafka.connect.cli.ConnectStandalone", files+".properties")...)
	logFile, err := os.Create(filepath.Join(filepath.Dir(home), "connect.log"))
	if err != nil {
		cancel()
		return nil, err
	}
	defer func() { _ = logFile.Close() }()
	log.Println("starting Kafka Connect, which logs to", logFile.Name())
	java.Stderr = logFile
	if err := java.Start(); err != nil {
		cancel()
		return nil, err
	}
	c.pid, c.stop = java.Process.Pid, func() { cancel(); _ = java.Wait() }
	if err := await(ctx, "Kafka Connect to start", 200*time.Millisecond, 5*time.Minute, func() (bool, error) {
		_, ended := c.usage()
		return call(ctx, http.MethodGet, c.url+"/connectors", nil, nil) == nil, ended
	}); err != nil {
		c.stop()
		return nil, err
	}
	return c, nil
}

// add starts a connector that uses Avro in Confluent's framing, and returns when its tasks run.
func (c *connect) add(ctx context.Context, name string, settings map[string]string) error {
	settings = maps.Clone(settings)
	for _, converter := range []string{"key.converter", "value.converter"} {
		settings[converter] = "io.apicurio.registry.utils.converter.AvroConverter"
		for setting, value := range map[string]string{
			"url": c.registry + apicurioPath, "as-confluent": "true", "use-id": "contentId", "headers.enabled": "false",
			"auto-register": "true", "dereference-schema": "true", "check-period-ms": "3600000",
		} {
			settings[converter+".apicurio.registry."+setting] = value
		}
	}
	if err := call(ctx, http.MethodPut, c.url+"/connectors/"+name+"/config", settings, nil); err != nil {
		return err
	}
	return c.awaitTasks(ctx, name)
}

func (c *connect) awaitTasks(ctx context.Context, name string) error {
	return await(ctx, "Debezium's tasks to start", 20*time.Millisecond, 5*time.Minute, func() (bool, error) { return c.running(ctx, name) })
}

// running returns the cause if a task has failed.
func (c *connect) running(ctx context.Context, name string) (bool, error) {
	type state struct{ State, Trace string }
	var status struct {
		Connector state
		Tasks     []state
	}
	if err := call(ctx, http.MethodGet, c.url+"/connectors/"+name+"/status", nil, &status); err != nil {
		return false, err
	}
	all := len(status.Tasks) > 0
	for _, task := range append(status.Tasks, status.Connector) {
		if task.State == "FAILED" {
			cause, _, _ := strings.Cut(task.Trace[max(0, strings.LastIndex(task.Trace, "Caused by: ")):], "\n\t")
			return false, errors.New("Debezium failed: " + cause) //nolint:staticcheck // a name
		}
		all = all && task.State == "RUNNING"
	}
	return all, nil
}

// awaitResult polls done, and returns the time and CPU that the worker took until it held, with the worker's peak.
// It fails if one of the named connectors does.
func (c *connect) awaitResult(ctx context.Context, done func() (bool, error), names ...string) (cost, error) {
	began, checked := time.Now(), time.Now()
	before, err := c.usage()
	if err != nil {
		return cost{}, err
	}
	if err := await(ctx, "Debezium to finish", 50*time.Millisecond, 15*time.Minute, func() (bool, error) {
		if time.Since(checked) > 2*time.Second {
			checked = time.Now()
			for _, name := range names {
				if _, err := c.running(ctx, name); err != nil {
					return false, err
				}
			}
		}
		return done()
	}); err != nil {
		return cost{}, err
	}
	after, err := c.usage()
	return cost{wall: time.Since(began), cpu: after.cpu - before.cpu, peakMiB: after.peakMiB}, err
}

// usage returns the worker's CPU time and peak memory so far.
func (c *connect) usage() (cost, error) {
	const tick = 10 * time.Millisecond
	stat, statErr := os.ReadFile(fmt.Sprintf("/proc/%d/stat", c.pid))
	status, statusErr := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.pid))
	_, peak, alive := strings.Cut(string(status), "VmHWM:")
	if !alive || statErr != nil {
		return cost{}, errors.Join(errors.New("the Connect worker has ended"), statErr, statusErr)
	}
	fields := strings.Fields(string(stat))
	user, userErr := strconv.Atoi(fields[13])
	system, systemErr := strconv.Atoi(fields[14])
	kib, err := strconv.Atoi(strings.Fields(peak)[0])
	return cost{cpu: time.Duration(user+system) * tick, peakMiB: float64(kib) / 1024}, errors.Join(userErr, systemErr, err)
}

// awaitStreaming waits for the first stored offset, from which the connector goes on after each stop.
func (c *connect) awaitStreaming(ctx context.Context, name string) error {
	_, err := c.awaitResult(ctx, func() (bool, error) {
		var stored struct{ Offsets []struct{} }
		err := call(ctx, http.MethodGet, c.url+"/connectors/"+name+"/offsets", nil, &stored)
		return len(stored.Offsets) > 0, err
	}, name)
	return err
}

// awaitRecord returns when a connector has published to the first partition of a topic.
func (l *lab) awaitRecord(ctx context.Context, c *connect, name, topic string) error {
	_, err := c.awaitResult(ctx, func() (bool, error) {
		end, _ := l.endOf(ctx, topic) // the topic appears with its first record
		return end > 0, nil
	}, name)
	return err
}

// halt stops a connector's tasks, and returns when they have sent what they had read.
func (c *connect) halt(ctx context.Context, name string) error {
	if err := call(ctx, http.MethodPut, c.url+"/connectors/"+name+"/stop", nil, nil); err != nil {
		return err
	}
	return await(ctx, "Debezium's tasks to stop", 50*time.Millisecond, time.Minute, func() (bool, error) {
		var status struct{ Tasks []struct{} }
		err := call(ctx, http.MethodGet, c.url+"/connectors/"+name+"/status", nil, &status)
		return len(status.Tasks) == 0, err
	})
}

// resume returns when the connector's tasks run.
func (c *connect) resume(ctx context.Context, name string) error {
	if err := call(ctx, http.MethodPut, c.url+"/connectors/"+name+"/resume", nil, nil); err != nil {
		return err
	}
	return c.awaitTasks(ctx, name)
}

func (c *connect) remove(ctx context.Context, name string) error {
	return call(ctx, http.MethodDelete, c.url+"/connectors/"+name, nil, nil)
}

// call sends body as JSON and reads the reply into result, where they are not nil.
func call(ctx context.Context, method, url string, body, result any) error {
	var payload bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&payload).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, url, &payload)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= 300 {
		err = fmt.Errorf("%s %s: %s: %.500s", method, request.URL.Path, response.Status, reply)
	}
	if err != nil || result == nil {
		return err
	}
	return json.Unmarshal(reply, result)
}
