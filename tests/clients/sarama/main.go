// sarama behind the common command line (see ../README.md).
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/Shopify/sarama"
)

type event map[string]any

var codecs = map[string]sarama.CompressionCodec{
	"none":   sarama.CompressionNone,
	"gzip":   sarama.CompressionGZIP,
	"snappy": sarama.CompressionSnappy,
	"lz4":    sarama.CompressionLZ4,
}

func main() {
	command, brokers, topic, rest := os.Args[1], strings.Split(os.Args[2], ","), os.Args[3], os.Args[4:]
	config := sarama.NewConfig()
	config.Version = sarama.V2_1_0_0
	config.Consumer.MaxWaitTime = 100 * time.Millisecond
	switch command {
	case "produce":
		config.Producer.Compression = codecs[rest[0]]
		config.Producer.RequiredAcks = sarama.RequiredAcks(must(strconv.Atoi(rest[1])))
		produce(brokers, config, topic, rest[2:])
	case "delete":
		admin := must(sarama.NewClusterAdmin(brokers, config))
		check(admin.DeleteRecords(topic, map[int32]int64{0: must(strconv.ParseInt(rest[0], 10, 64))}))
	case "read":
		read(brokers, config, topic, must(strconv.ParseInt(rest[0], 10, 64)))
	case "group":
		group(brokers, config, topic, rest[0], rest[1])
	default:
		log.Fatalf("unknown command %q", command)
	}
}

func produce(brokers []string, config *sarama.Config, topic string, values []string) {
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.Return.Successes = true
	config.Producer.Flush.Messages = len(values)
	config.Producer.Flush.Frequency = time.Minute
	var messages []*sarama.ProducerMessage
	for _, value := range values {
		messages = append(messages, &sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder(value)})
	}
	producer := must(sarama.NewSyncProducer(brokers, config))
	check(producer.SendMessages(messages))
	check(producer.Close())
}

func read(brokers []string, config *sarama.Config, topic string, offset int64) {
	partition, err := must(sarama.NewConsumer(brokers, config)).ConsumePartition(topic, 0, offset)
	if errors.Is(err, sarama.ErrOffsetOutOfRange) {
		emit(event{"error": "offset_out_of_range"})
		return
	}
	check(err)
	for message := range partition.Messages() {
		emitRecord(message)
	}
}

func group(brokers []string, config *sarama.Config, topic, name, reset string) {
	config.Consumer.Group.Heartbeat.Interval = 100 * time.Millisecond
	config.Consumer.Group.Rebalance.Retry.Backoff = 100 * time.Millisecond
	config.Consumer.Offsets.CommitInterval = 100 * time.Millisecond
	config.Metadata.Retry.Max = 100
	if reset == "earliest" {
		config.Consumer.Offsets.Initial = sarama.OffsetOldest
	}
	running, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	member := must(sarama.NewConsumerGroup(brokers, name, config))
	for running.Err() == nil {
		check(member.Consume(running, []string{topic}, printer{topic}))
	}
	check(member.Close())
}

type printer struct{ topic string }

func (p printer) Setup(session sarama.ConsumerGroupSession) error {
	emit(event{"assigned": append([]int32{}, session.Claims()[p.topic]...)})
	return nil
}

func (printer) Cleanup(sarama.ConsumerGroupSession) error {
	emit(event{"assigned": []int32{}})
	return nil
}

func (printer) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		emitRecord(message)
		session.MarkMessage(message, "")
	}
	return nil
}

func emitRecord(message *sarama.ConsumerMessage) {
	emit(event{
		"partition": message.Partition,
		"offset":    message.Offset,
		"timestamp": message.Timestamp.UnixMilli(),
		"value":     string(message.Value),
	})
}

func emit(e event) { check(json.NewEncoder(os.Stdout).Encode(e)) }

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
