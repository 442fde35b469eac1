package main

import (
	"context"
	"errors"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/destination/dialects"
	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/schema"
)

// connectPipeline connects to the pipeline's brokers and registry. The caller closes the cluster.
func (a *app) connectPipeline(ctx context.Context) (control.Pipeline, *kafka.Cluster, error) {
	pipeline, err := control.NewPipeline(a.settings.Pipeline)
	if err != nil {
		return "", nil, err
	}
	config, err := a.settings.Kafka()
	if err != nil {
		return "", nil, err
	}
	cluster, err := kafka.Connect(ctx, config)
	return pipeline, cluster, err
}

// openDestination opens it as the consumer would, for a command that applies nothing. The caller closes it.
func (a *app) openDestination(ctx context.Context) (*destination.Destination, error) {
	return dialects.Open(ctx, a.settings.DestURL, a.settings.Destination(a.rules))
}

// survey looks at whichever servers are configured. It fails only for wrong settings. Close the result.
func (a *app) survey(ctx context.Context) (*inspect.Survey, error) {
	s := a.settings
	config := inspect.Config{
		SourceURL: s.SourceURL, DestURL: s.DestURL, Mode: schema.Mode(s.SchemaMode),
		EventSpec: control.EventSpec(int32(s.TopicPartitions), int(s.MaxEventBytes)), TopicReplicas: int(s.TopicReplicas),
		Rules: a.rules, Destination: s.Destination(a.rules),
	}
	if len(s.KafkaBrokers) > 0 || s.RegistryURL != "" {
		config.Kafka = s.Kafka
	}
	var errs [2]error
	config.Pipeline, errs[0] = control.NewPipeline(s.Pipeline)
	config.Namer, errs[1] = config.Pipeline.TopicNamer(s.Topic, config.Mode)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return inspect.Take(ctx, config), nil
}
