//! A follower converges on its leader, whatever happens to either.

use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_protocol::ResponseError;
use lowmark::{Batch, Broker, Builder, Codec, Fault, Transaction};
use lowmark_net::client::{FetchOptions, NewTopic};
use lowmark_records::KafkaOffset;

use crate::support::*;

const PATIENCE: Duration = Duration::from_secs(60);

/// The start, the end, every batch byte for byte, and the offsets that a `read_committed` consumer gets.
type Contents = (i64, i64, Bytes, Vec<i64>);

async fn contents(broker: &Broker, partition: i32) -> Option<Contents> {
    let start = broker.offsets("t", partition).ok()?.start;
    let options = FetchOptions { read_committed: true, ..FetchOptions::default() };
    let fetched = client(broker).fetch("t", partition, KafkaOffset(start), options).await.ok()?;
    let offsets = fetched.records().unwrap().0.iter().map(|record| record.offset.0).collect();
    Some((start, fetched.high_watermark.0, fetched.batches, offsets))
}

async fn converged(follower: &Broker, leader: &Broker, partition: i32) -> Contents {
    let (expected, began) = (contents(leader, partition).await, Instant::now());
    loop {
        if let Ok(offsets) = follower.offsets("t", partition) {
            assert!(offsets.start <= offsets.end, "{offsets:?}");
        }
        let found = contents(follower, partition).await;
        if found == expected {
            return found.unwrap();
        }
        assert!(began.elapsed() < PATIENCE, "the follower has {found:?}, and its leader {expected:?}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

fn leader_with(builder: Builder, batches: usize) -> Broker {
    let leader = builder.topic("t", 1).start().unwrap();
    for _ in 0..batches {
        leader.append("t", 0, Batch::count(10)).unwrap();
    }
    leader
}

fn follower_of(leader: &Broker) -> Builder {
    Broker::builder().follow(leader.bootstrap_servers())
}

#[tokio::test]
async fn a_copy_has_the_offsets_gaps_markers_and_start_of_its_original() {
    let leader =
        Broker::builder().topic_with("t", 1, [("cleanup.policy", "compact")]).topic("other", 1).start().unwrap();
    let append = |batch| leader.append("t", 0, batch).unwrap();
    append(Batch::keys(["a", "b", "c", "d"]).codec(Codec::Zstd));
    append(Batch::keys(["e"]));
    append(Batch::keys(["d"]).idempotent());
    append(Batch::keys(["d", "e"]));
    leader.compact("t", 0).unwrap();
    append(Batch::keys(["f"]).transaction(Transaction::Abort));
    leader.truncate("t", 0, 1).unwrap();

    let follower = follower_of(&leader).default_topic("t").start().unwrap();
    let (start, end, _, offsets) = converged(&follower, &leader, 0).await;
    assert_eq!((start, end, offsets), (1, 10, vec![1, 2, 6, 7]));
    assert!(follower.offsets("other", 0).is_err(), "it was not asked for");

    leader.truncate("t", 0, 10).unwrap();
    assert_eq!(converged(&follower, &leader, 0).await.0, 10);
}

#[tokio::test]
async fn a_follower_refuses_writes() {
    let leader = leader_with(Broker::builder(), 1);
    let follower = follower_of(&leader).start().unwrap();
    converged(&follower, &leader, 0).await;
    let (client, refused) = (client(&follower), Some(ResponseError::PolicyViolation));
    assert_eq!(client.produce("t", 0, batch(1)).await.unwrap_err().code(), refused);
    assert_eq!(client.delete_records("t", 0, KafkaOffset(5)).await.unwrap_err().code(), refused);
    assert_eq!(client.create_topic(&NewTopic::new("new", 1)).await.unwrap_err().code(), refused);
    assert_eq!(client.delete_topic("t").await.unwrap_err().code(), refused);
    assert!(follower.append("t", 0, Batch::count(1)).is_err());
    assert!(follower.truncate("t", 0, 5).is_err());
    converged(&follower, &leader, 0).await;
}

#[tokio::test]
async fn a_start_reported_above_the_records_served_is_not_taken_past_the_end() {
    let leader = leader_with(Broker::builder(), 5);
    leader.add_fault(Fault::one_batch("Fetch").times(0)).unwrap();
    let restamp = leader.add_fault(Fault::restamp_start("Fetch", 35)).unwrap();
    let follower = follower_of(&leader).start().unwrap();
    assert_eq!(leader.wait_for_hits(restamp, 1, PATIENCE).unwrap(), 1);
    leader.clear_faults().unwrap();
    assert_eq!(converged(&follower, &leader, 0).await.3, (35..50).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_follower_drops_what_an_unclean_election_lost() {
    for versions in ["Fetch:12", "Fetch:10"] {
        let leader = leader_with(Broker::builder().brokers(2).set("api.max.versions", versions), 3);
        let follower = follower_of(&leader).start().unwrap();
        converged(&follower, &leader, 0).await;
        // The new leader's log ends below the follower's, and then, after the second election, above it.
        for (broker, written) in [(1, 3), (0, 40)] {
            leader.move_leader_unclean("t", 0, broker, 10).unwrap();
            leader.append("t", 0, Batch::values(vec!["new"; written])).unwrap();
            assert_eq!(converged(&follower, &leader, 0).await.1, 10 + written as i64);
        }
    }
}

#[tokio::test]
async fn a_follower_that_was_away_catches_up_and_its_folder_then_serves_alone() {
    let (leader, folder) = (leader_with(Broker::builder(), 3), tempfile::tempdir().unwrap());
    let start = || follower_of(&leader).data_dir(folder.path()).start().unwrap();
    converged(&start(), &leader, 0).await;

    leader.move_leader_unclean("t", 0, 0, 20).unwrap();
    leader.append("t", 0, Batch::values(["new"; 15])).unwrap();
    leader.restart().unwrap();
    converged(&start(), &leader, 0).await;

    leader.append("t", 0, Batch::count(30)).unwrap();
    leader.truncate("t", 0, 50).unwrap();
    let copy = converged(&start(), &leader, 0).await;

    let alone = Broker::builder().data_dir(folder.path()).start().unwrap();
    alone.advance_clock(Duration::from_secs(365 * 24 * 3600)).unwrap();
    assert_eq!(contents(&alone, 0).await, Some(copy), "a copy does not expire");
    assert_eq!(produce(&mut connect(&alone).await, "t", batch(1)).await.base_offset, 65);
}

#[tokio::test]
async fn damaged_replies_lost_connections_and_a_new_topic_of_the_same_name_are_survived() {
    let leader = leader_with(Broker::builder(), 2);
    let faults =
        [Fault::disconnect("Fetch"), Fault::corrupt("Fetch"), Fault::error("Fetch", "OFFSET_OUT_OF_RANGE").skip(2)];
    let rules = faults.map(|fault| leader.add_fault(fault.client_id("lowmark-follower")).unwrap());
    let follower = follower_of(&leader).start().unwrap();
    assert_eq!(rules.map(|rule| leader.wait_for_hits(rule, 1, PATIENCE).unwrap()), [1; 3]);
    converged(&follower, &leader, 0).await;

    client(&leader).delete_topic("t").await.unwrap();
    client(&leader).create_topic(&NewTopic::new("t", 2)).await.unwrap();
    for partition in [0, 1] {
        leader.append("t", partition, Batch::values(["again"; 25])).unwrap();
        converged(&follower, &leader, partition).await;
    }
}

#[tokio::test]
async fn a_topic_that_is_not_a_copy_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let own = contents(&leader_with(Broker::builder().data_dir(folder.path()), 1), 0).await;
    let leader = leader_with(Broker::builder().topic("u", 1), 3);
    let follower = follower_of(&leader).data_dir(folder.path()).start().unwrap();
    assert!(leader.wait_for_long_poll("u", 0, PATIENCE).unwrap());
    assert_eq!(contents(&follower, 0).await, own);
}
