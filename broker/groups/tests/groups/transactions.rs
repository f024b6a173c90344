use kafka_protocol::ResponseError::{self, *};
use lowmark_groups::TransactionVersion::{V1, V2};
use lowmark_groups::*;
use lowmark_records::Outcome::{self, Abort, Commit};
use lowmark_records::Producer;

use crate::rig::parts_of;

const ID: &str = "x";
const TIMEOUT_MS: i32 = 1000;

/// A coordinator whose markers are written at once, and which is loaded from its log after every step.
struct Bench {
    config: TransactionConfig,
    coordinator: TransactionCoordinator,
    markers: Vec<(Producer, Outcome)>,
    next_id: i64,
}

impl Bench {
    fn new(config: TransactionConfig) -> Self {
        Self { coordinator: TransactionCoordinator::new(config.clone()), config, markers: Vec::new(), next_id: 7 }
    }

    fn v2() -> Self {
        Self::new(TransactionConfig { recovers_from_timeouts: true, ..TransactionConfig::default() })
    }

    fn write_markers(&mut self) {
        let effects = self.coordinator.take_effects();
        if let Some((key, value, header)) = effects.records.last().map(TransactionRecord::encode).map(parts_of) {
            self.coordinator = TransactionCoordinator::new(self.config.clone());
            self.coordinator.apply(&TransactionRecord::decode(&key, value.as_deref(), header.as_deref()).unwrap());
        }
        for decision in effects.decisions {
            self.markers.push((decision.producer, decision.outcome));
            self.coordinator.complete(&decision, 0);
            self.write_markers();
        }
    }

    fn run(
        &mut self,
        request: impl Fn(&mut TransactionCoordinator, Option<i64>) -> Result<Progress, ResponseError>,
    ) -> Result<Producer, ResponseError> {
        let mut unused_id = None;
        loop {
            let progress = request(&mut self.coordinator, unused_id)?;
            self.write_markers();
            match progress {
                Progress::Done(producer) => return Ok(producer),
                Progress::Aborting => {}
                Progress::NeedsProducerId => {
                    unused_id = Some(self.next_id);
                    self.next_id += 1;
                }
            }
        }
    }

    fn init(&mut self, claimed: Option<Producer>) -> Result<Producer, ResponseError> {
        self.run(|it, unused_id| it.init_producer(ID, TIMEOUT_MS, claimed, unused_id, 0))
    }

    fn begin(&mut self, producer: Producer) -> Result<(), ResponseError> {
        self.coordinator.add_partitions(ID, producer, [("t".into(), [0].into())].into(), 0)
    }

    fn end(&mut self, producer: Producer, ending: (Outcome, TransactionVersion)) -> Result<Producer, ResponseError> {
        self.run(|it, unused_id| it.end(ID, producer, ending, unused_id, 0))
    }

    fn expire(&mut self, now_ms: i64) {
        self.coordinator.expire(now_ms);
        self.write_markers();
    }
}

fn epoch(epoch: i16) -> Producer {
    Producer { id: 7, epoch }
}

#[test]
fn under_v2_a_late_request_cannot_touch_the_next_transaction() {
    let mut bench = Bench::v2();
    bench.init(None).unwrap();
    bench.begin(epoch(0)).unwrap();
    assert_eq!(bench.end(epoch(0), (Commit, V2)), Ok(epoch(1)));
    assert_eq!(bench.end(epoch(0), (Commit, V2)), Ok(epoch(1)), "a retry");
    assert_eq!(bench.end(epoch(0), (Abort, V2)), Err(InvalidTxnState));
    assert_eq!(bench.end(epoch(1), (Commit, V2)), Err(InvalidTxnState), "nothing is open");
    bench.begin(epoch(1)).unwrap();
    assert_eq!(bench.end(epoch(0), (Commit, V2)), Err(ProducerFenced));
    assert_eq!(bench.coordinator.verify(ID, epoch(0), "t", 0), Err(ProducerFenced));
    assert_eq!(bench.markers, [(epoch(1), Commit)]);
}

#[test]
fn only_under_v2_may_a_producer_abort_when_nothing_is_open() {
    let mut bench = Bench::v2();
    bench.init(None).unwrap();
    assert_eq!(bench.end(epoch(0), (Abort, V1)), Err(InvalidTxnState));
    assert_eq!(bench.end(epoch(0), (Abort, V2)), Ok(epoch(1)));
}

#[test]
fn only_under_v2_does_a_producer_outlive_a_timeout() {
    for (mut bench, outcome) in [(Bench::v2(), Ok(epoch(1))), (Bench::new(Default::default()), Err(ProducerFenced))] {
        bench.init(None).unwrap();
        bench.begin(epoch(0)).unwrap();
        bench.expire(999);
        assert_eq!(bench.markers, []);
        bench.expire(1000);
        assert_eq!(bench.markers, [(epoch(1), Abort)]);
        assert_eq!(bench.init(Some(epoch(0))), outcome);
    }
}

#[test]
fn a_timeout_waits_for_the_next_sweep() {
    let mut bench = Bench::new(TransactionConfig { sweep_interval_ms: 10_000, ..TransactionConfig::default() });
    bench.init(None).unwrap();
    bench.begin(epoch(0)).unwrap();
    assert_eq!(bench.coordinator.next_deadline_ms(), Some(10_000));
}

#[test]
fn a_producer_may_bump_its_own_epoch_during_a_transaction_but_a_new_instance_fences_it() {
    let mut bench = Bench::new(TransactionConfig::default());
    bench.init(None).unwrap();
    bench.begin(epoch(0)).unwrap();
    assert_eq!(bench.init(Some(epoch(0))), Ok(epoch(1)));
    assert_eq!(bench.init(Some(epoch(0))), Ok(epoch(1)), "a retry");
    bench.begin(epoch(1)).unwrap();
    assert_eq!(bench.init(None), Ok(epoch(3)));
    assert_eq!(bench.init(Some(epoch(1))), Err(ProducerFenced));
    assert_eq!(bench.markers, [(epoch(1), Abort), (epoch(2), Abort)]);
}

#[test]
fn a_producer_that_uses_up_its_epochs_goes_on_under_a_new_id() {
    let mut bench = Bench::v2();
    let mut producer = bench.init(None).unwrap();
    while producer.epoch < i16::MAX - 1 {
        producer = bench.end(producer, (Abort, V2)).unwrap();
    }
    bench.begin(producer).unwrap();
    let successor = Producer { id: 8, epoch: 0 };
    assert_eq!(bench.end(producer, (Commit, V2)), Ok(successor));
    assert_eq!(bench.markers.last(), Some(&(epoch(i16::MAX), Commit)));
    assert_eq!(bench.end(producer, (Commit, V2)), Ok(successor), "a retry");
    assert_eq!(bench.begin(successor), Ok(()));
}

#[test]
fn a_decision_without_its_completion_is_carried_out_after_a_restart() {
    let mut bench = Bench::v2();
    bench.init(None).unwrap();
    bench.begin(epoch(0)).unwrap();
    bench.coordinator.end(ID, epoch(0), (Commit, V1), None, 0).unwrap();
    assert_eq!(bench.begin(epoch(0)), Err(ConcurrentTransactions));
    let effects = bench.coordinator.take_effects();
    let mut restarted = TransactionCoordinator::new(TransactionConfig::default());
    effects.records.iter().for_each(|record| restarted.apply(record));
    restarted.resume();
    assert_eq!(restarted.take_effects().decisions, [Decision { is_replayed: true, ..effects.decisions[0].clone() }]);
}

#[test]
fn a_new_id_is_refused_at_the_limit_until_an_old_one_expires() {
    let mut bench = Bench::new(TransactionConfig { max_ids: 1, id_expiration_ms: 50, ..TransactionConfig::default() });
    bench.init(None).unwrap();
    assert_eq!(bench.coordinator.init_producer("y", TIMEOUT_MS, None, Some(9), 0), Err(PolicyViolation));
    assert_eq!(bench.init(None), Ok(epoch(1)));
    bench.expire(50);
    assert!(bench.coordinator.init_producer("y", TIMEOUT_MS, None, Some(9), 50).is_ok());
}
