// A client for `lowmark lab run`, on franz-go.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

var ctx = context.Background()

func main() {
	switch transactionalID := os.Getenv("LAB_TRANSACTIONAL_ID"); {
	case os.Getenv("LAB_ROLE") == "consume":
		consume()
	case transactionalID != "":
		transact(transactionalID, number("LAB_TRANSACTION_SIZE"))
	default:
		produce()
	}
}

func consume() {
	resets := map[string]kgo.Offset{
		"earliest": kgo.NewOffset().AtStart(),
		"latest":   kgo.NewOffset().AtEnd(),
		"none":     kgo.NoResetOffset(),
	}
	client := connect(
		kgo.ConsumerGroup(os.Getenv("LAB_GROUP")),
		kgo.ConsumeTopics(os.Getenv("LAB_TOPIC")),
		kgo.ConsumeResetOffset(resets[os.Getenv("LAB_RESET")]),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
	)
	for {
		fetches := client.PollFetches(ctx)
		fetches.EachRecord(func(record *kgo.Record) { fmt.Println(record.Partition, record.Offset) })
		fetches.EachError(func(topic string, _ int32, err error) {
			switch {
			case errors.Is(err, kerr.OffsetOutOfRange):
				fmt.Println("ERROR offset_out_of_range")
			case errors.Is(err, kerr.UnknownTopicID):
				// franz-go leaves it to the application to follow a topic that was created again.
				client.PurgeTopicsFromClient(topic)
				client.AddConsumeTopics(topic)
			default:
				log.Print(err)
			}
		})
	}
}

func produce() {
	for _, result := range connect().ProduceSync(ctx, records(0, number("LAB_COUNT"))...) {
		check(result.Err)
		fmt.Println(string(result.Record.Value))
	}
}

func transact(transactionalID string, size int) {
	client := connect(kgo.TransactionalID(transactionalID))
	for committed, count := 0, number("LAB_COUNT"); committed < count; {
		end := min(committed+size, count)
		check(client.BeginTransaction())
		if err := client.ProduceSync(ctx, records(committed, end)...).FirstErr(); err != nil {
			log.Print(err)
			check(client.EndTransaction(ctx, kgo.TryAbort))
			continue
		}
		check(client.EndTransaction(ctx, kgo.TryCommit))
		for ; committed < end; committed++ {
			fmt.Println(committed)
		}
	}
}

func connect(options ...kgo.Opt) *kgo.Client {
	brokers := kgo.SeedBrokers(strings.Split(os.Getenv("KAFKA_BOOTSTRAP_SERVERS"), ",")...)
	client, err := kgo.NewClient(append(options, brokers, kgo.DefaultProduceTopic(os.Getenv("LAB_TOPIC")))...)
	check(err)
	return client
}

func records(first, end int) []*kgo.Record {
	var all []*kgo.Record
	for value := first; value < end; value++ {
		all = append(all, kgo.StringRecord(strconv.Itoa(value)))
	}
	return all
}

func number(variable string) int {
	value, err := strconv.Atoi(os.Getenv(variable))
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
