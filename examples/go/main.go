// This program prints a pipeline's changes. Arguments: BROKERS REGISTRY_URL PIPELINE
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/lsnflow/lsnflow/consumer"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("give BROKERS REGISTRY_URL PIPELINE")
	}
	log.Fatal(follow(context.Background(), consumer.ReaderConfig{
		Kafka:     consumer.Kafka{Brokers: strings.Split(os.Args[1], ","), RegistryURL: os.Args[2]},
		Pipeline:  os.Args[3],
		FromStart: true,
	}))
}

func follow(ctx context.Context, config consumer.ReaderConfig) error {
	reader, err := consumer.OpenReader(ctx, config)
	if err != nil {
		return err
	}
	defer reader.Close()
	for {
		message, err := reader.Next(ctx)
		if err != nil {
			return err
		}
		if event := message.Event; event != nil {
			fmt.Print(event.Op, " ", message.Table.Name)
			for i, column := range message.Table.Columns {
				fmt.Printf(" %s=%q", column.Name, column.Type.Format(event.Row()[i]))
			}
			fmt.Println()
		} else if cut := message.Cut; cut.Whole && len(cut.Loading)+len(cut.Parked)+len(cut.Incomplete)+len(cut.Polled) == 0 {
			fmt.Println("consistent at", cut.LSN)
		}
	}
}
