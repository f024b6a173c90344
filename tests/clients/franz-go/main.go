// Copies each value of the topic "in" to "out" exactly once, until it is killed.
// The argument is the bootstrap servers.
package main

import (
	"context"
	"log"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// copyUntilError returns when the session can go no further.
func copyUntilError(ctx context.Context, servers []string) error {
	session, err := kgo.NewGroupTransactSession(
		kgo.SeedBrokers(servers...),
		kgo.TransactionalID("worker"),
		kgo.ConsumerGroup("workers"),
		kgo.ConsumeTopics("in"),
		kgo.DefaultProduceTopic("out"),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(100*time.Millisecond),
		kgo.MetadataMinAge(50*time.Millisecond),
	)
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()
	for {
		fetches := session.PollFetches(ctx)
		if err := session.Begin(); err != nil {
			return err
		}
		writes := kgo.AbortingFirstErrPromise(session.Client())
		fetches.EachRecord(func(record *kgo.Record) {
			session.Produce(ctx, kgo.SliceRecord(record.Value), writes.Promise())
		})
		if _, err := session.End(ctx, writes.Err() == nil); err != nil {
			return err
		}
	}
}

func main() {
	for {
		log.Print(copyUntilError(context.Background(), strings.Split(os.Args[1], ",")))
	}
}
