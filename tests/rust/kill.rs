//! `kill -9` on the real binary, again and again, under produce, transaction, compaction and truncation load.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::path::Path;
use std::process::Stdio;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::{AddPartitionsToTxnRequest, EndTxnRequest, InitProducerIdRequest};
use lowmark_net::client::{Client, ClientOptions, Connection, FetchOptions, NewTopic, OffsetSpec, text};
use lowmark_net::http::HttpClient;
use lowmark_records::{BatchBuilder, Codec, KafkaOffset, Producer, Record};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::support::{now_ms, produce_request, topic_name};

const ROUNDS: u64 = 100;
const KEYS: u64 = 8;
/// Each transaction writes its number to both.
const PAIR: [&str; 2] = ["left", "right"];

/// A load runs until the broker is gone.
type Ended = Option<Infallible>;

struct Run {
    process: RefCell<Child>,
    kafka: String,
    client: Client,
    admin: HttpClient,
    /// The broker is killed when this many more acknowledgements have come, with the other loads in mid-request.
    fuse: Cell<u32>,
}

/// What has been acknowledged. Every value written is a number of its own.
#[derive(Default)]
struct Ledger {
    last_number: Cell<u64>,
    plain: RefCell<BTreeMap<i64, u64>>,
    start: Cell<i64>,
    start_asked_for: Cell<i64>,
    latest_by_key: RefCell<BTreeMap<u64, u64>>,
    commits_asked_for: RefCell<BTreeSet<u64>>,
    committed: RefCell<BTreeSet<u64>>,
}

fn numbered(mut builder: BatchBuilder, number: u64) -> bytes::Bytes {
    builder.push(now_ms(), Some(&(number % KEYS).to_be_bytes()), Some(&number.to_be_bytes()), &[]);
    builder.finish()
}

fn number_in(record: &Record) -> u64 {
    u64::from_be_bytes(record.value.as_deref().unwrap().try_into().unwrap())
}

impl Ledger {
    fn next_number(&self) -> u64 {
        self.last_number.update(|number| number + 1);
        self.last_number.get()
    }
}

impl Run {
    async fn start(folder: &Path, fuse: u32) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lowmark"));
        command.args([
            "--log",
            "error",
            "serve",
            "--free-ports",
            "--json",
            "--set",
            "log.segment.bytes=2000",
            "--data-dir",
        ]);
        let mut process = command.arg(folder).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next_line().await.unwrap();
        let addresses: Value = serde_json::from_str(&line.expect("the broker did not start")).unwrap();
        let kafka = addresses["kafka"].as_str().unwrap().to_owned();
        let client = Client::new(&kafka, ClientOptions { retries: false, ..ClientOptions::default() });
        let admin = HttpClient::new(addresses["admin"].as_str().unwrap(), Default::default());
        Self { process: process.into(), kafka, client, admin, fuse: fuse.into() }
    }

    /// Nothing may fail until the kill.
    fn acknowledged<T>(&self, reply: Result<T, impl std::fmt::Display>) -> Option<T> {
        let reply = reply.inspect_err(|error| assert_eq!(self.fuse.get(), 0, "{error}")).ok()?;
        if self.fuse.replace(self.fuse.get().saturating_sub(1)) == 1 {
            self.process.borrow_mut().start_kill().unwrap();
        }
        Some(reply)
    }

    async fn produce_and_truncate(&self, ledger: &Ledger) -> Ended {
        loop {
            let number = ledger.next_number();
            let records = numbered(BatchBuilder::new(Codec::None), number);
            let offset = self.acknowledged(self.client.produce("plain", 0, records).await)?;
            ledger.plain.borrow_mut().insert(offset.0, number);
            if offset.0 % 5 == 0 && offset.0 > 40 {
                ledger.start_asked_for.set(offset.0 - 40);
                ledger.start.set(self.acknowledged(self.client.delete_records("plain", 0, offset + -40).await)?.0);
            }
        }
    }

    async fn overwrite_keys(&self, ledger: &Ledger) -> Ended {
        loop {
            let number = ledger.next_number();
            self.acknowledged(self.client.produce("keyed", 0, numbered(BatchBuilder::new(Codec::Lz4), number)).await)?;
            ledger.latest_by_key.borrow_mut().insert(number % KEYS, number);
        }
    }

    async fn compact(&self) -> Ended {
        loop {
            self.acknowledged(self.admin.post("/v1/topics/keyed/partitions/0/compact", &json!({})).await)?;
        }
    }

    /// Takes over the transactional id, which settles whatever the last run left undecided.
    async fn take_over(&self) -> (Connection, Producer) {
        let mut link = Connection::connect(&self.kafka, &ClientOptions::default()).await.unwrap();
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(text("tx")))
            .with_transaction_timeout_ms(600_000);
        loop {
            let reply = link.call(&request).await.unwrap();
            if reply.error_code != ResponseError::ConcurrentTransactions.code() {
                assert_eq!(reply.error_code, 0);
                return (link, Producer { id: reply.producer_id.0, epoch: reply.producer_epoch });
            }
        }
    }

    async fn transact(&self, ledger: &Ledger, (mut link, producer): (Connection, Producer)) -> Ended {
        let topics =
            PAIR.map(|topic| AddPartitionsToTxnTopic::default().with_name(topic_name(topic)).with_partitions(vec![0]));
        let add_partitions = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(text("tx"))
            .with_v3_and_below_producer_id(producer.id.into())
            .with_v3_and_below_producer_epoch(producer.epoch)
            .with_v3_and_below_topics(topics.into());
        let end = EndTxnRequest::default().with_transactional_id(text("tx")).with_producer_id(producer.id.into());
        for sequence in 0.. {
            let number = ledger.next_number();
            self.acknowledged(link.call_at(3, &add_partitions).await)?;
            for topic in PAIR {
                let records =
                    numbered(BatchBuilder::new(Codec::None).producer(producer, sequence).transactional(), number);
                let request = produce_request(topic, records).with_transactional_id(Some(text("tx")));
                assert_eq!(
                    self.acknowledged(link.call_at(9, &request).await)?.responses[0].partition_responses[0].error_code,
                    0
                );
            }
            let commit = !number.is_multiple_of(4);
            ledger.commits_asked_for.borrow_mut().extend(commit.then_some(number));
            let request = end.clone().with_producer_epoch(producer.epoch).with_committed(commit);
            assert_eq!(self.acknowledged(link.call(&request).await)?.error_code, 0);
            ledger.committed.borrow_mut().extend(commit.then_some(number));
        }
        None
    }

    async fn read(&self, topic: &str) -> (KafkaOffset, Vec<Record>) {
        let start = self.client.list_offset(topic, 0, OffsetSpec::Earliest).await.unwrap();
        let options = FetchOptions { read_committed: true, max_bytes: 32 << 20, ..FetchOptions::default() };
        let fetched = self.client.fetch(topic, 0, start, options).await.unwrap();
        assert_eq!(fetched.last_stable_offset, Some(fetched.high_watermark), "a transaction hangs in {topic}");
        (start, fetched.records().unwrap().0)
    }

    async fn audit(&self, ledger: &Ledger) {
        let (start, records) = self.read("plain").await;
        assert!((ledger.start.get()..=ledger.start_asked_for.get()).contains(&start.0), "the start is {start}");
        let found: BTreeMap<_, _> = records.iter().map(|record| (record.offset.0, number_in(record))).collect();
        for (offset, number) in ledger.plain.borrow().range(start.0..) {
            assert_eq!(found.get(offset), Some(number), "at offset {offset}");
        }

        // A write that was in flight may have landed too, and then has the greater number.
        let found: BTreeMap<_, _> = self.read("keyed").await.1.iter().map(number_in).map(|n| (n % KEYS, n)).collect();
        for (key, number) in ledger.latest_by_key.borrow().iter() {
            assert!(found.get(key) >= Some(number), "key {key} lost {number}");
        }

        let left: Vec<_> = self.read(PAIR[0]).await.1.iter().map(number_in).collect();
        assert_eq!(left, self.read(PAIR[1]).await.1.iter().map(number_in).collect::<Vec<_>>());
        assert!(left.is_sorted_by(|a, b| a < b));
        let visible = BTreeSet::from_iter(left);
        assert!(ledger.committed.borrow().is_subset(&visible) && visible.is_subset(&ledger.commits_asked_for.borrow()));
    }
}

#[tokio::test]
async fn nothing_acknowledged_is_lost_in_a_hundred_kills() {
    let (folder, ledger) = (tempfile::tempdir().unwrap(), Ledger::default());
    for round in 0..=ROUNDS {
        println!("round and seed {round}");
        let run = Run::start(folder.path(), fastrand::Rng::with_seed(round).u32(1..80)).await;
        let topics = ["plain", PAIR[0], PAIR[1]].map(|name| NewTopic::new(name, 1));
        for topic in topics.into_iter().chain([NewTopic::new("keyed", 1).config("cleanup.policy", "compact")]) {
            assert_eq!(run.client.create_topic(&topic).await.unwrap(), round == 0);
        }
        let writer = run.take_over().await;
        run.audit(&ledger).await;
        tokio::join!(
            run.produce_and_truncate(&ledger),
            run.overwrite_keys(&ledger),
            run.compact(),
            run.transact(&ledger, writer)
        );
        run.process.into_inner().wait().await.unwrap();
    }
    assert!(ledger.start.get() > 0 && !ledger.committed.borrow().is_empty(), "the loads must have run");
}
