//! What a service's tests use of the crate: records, groups, waits and explanations.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::time::Duration;

use lowmark::{Batch, Broker, Disk, Error, Fault, Read, Record, ResetTo, Transaction};

use crate::support::{batch, connect, produce};

const MOMENT: Duration = Duration::from_millis(1);

#[test]
fn records_are_encoded_by_a_schema_file_and_read_back_decoded() -> Result<(), Error> {
    let (broker, folder) = (Broker::start()?, tempfile::tempdir()?);
    let (schema, file) = (folder.path().join("order.avsc"), folder.path().join("orders.jsonl"));
    std::fs::write(&schema, r#"{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "long"}]}"#)?;
    std::fs::write(&file, "\u{feff}{\"value\": {\"id\": 2}}\r\n\r\n")?;
    broker.create_topic("orders", 1, &[("retention.ms", "-1")])?;
    assert_eq!(broker.register_value_schema("orders", &schema)?, 1);
    assert_eq!((broker.topics()?, broker.subjects()?), (vec!["orders".into()], vec!["orders-value".into()]));

    broker.produce_encoded("orders", [Record::new().key("k").value(r#"{"id": 1}"#).header("h", "1")])?;
    assert_eq!(broker.produce_file("orders", &file, true)?.positions, [(0, 1)]);
    broker.append("orders", 0, Batch::count(3).transaction(Transaction::Abort))?;
    assert_eq!((broker.read("orders")?.len(), broker.read(Read::topic("orders").uncommitted())?.len()), (2, 5));
    let first = broker.read(Read::topic("orders").key("k"))?.remove(0);
    assert_eq!((first.value, first.value_json), (Some(vec![0, 0, 0, 0, 1, 2]), Some(Ok(r#"{"id":1}"#.into()))));
    assert_eq!(first.headers, [("h".into(), Some(b"1".to_vec()))]);
    assert_eq!(broker.produce("orders", [Record::new().value(r#"{"id": 3}"#)])?.warnings.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_wait_leaves_a_single_thread_free_for_the_client() -> Result<(), Error> {
    let broker = Broker::builder().topic("orders", 1).start()?;
    let hold = broker.add_fault(Fault::hold("Produce"))?;
    assert!(catch_unwind(AssertUnwindSafe(|| broker.assert_faults_fired())).is_err());
    let mut link = connect(&broker).await;
    let release = async {
        broker.until_hits(hold, 1).await?;
        assert_eq!(broker.why()?.findings[0].kind, "held_request");
        broker.remove_fault(hold)?;
        broker.until_requests(1, |entry| entry.api == "Produce").await
    };
    let (requests, records, _) =
        tokio::join!(release, broker.until_records("orders", 2).into_future(), produce(&mut link, "orders", batch(2)));
    assert_eq!((requests?[0].fault, records?.len()), (Some(hold), 2));
    broker.assert_faults_fired();
    Ok(())
}

#[test]
fn a_wait_that_runs_out_shows_the_groups_and_their_lag() -> Result<(), Error> {
    let broker = Broker::builder().topic("orders", 1).start()?;
    broker.append("orders", 0, Batch::count(5))?;
    broker.reset_offsets("billing", "orders", ResetTo::Offset(2))?;
    let error = broker.until_lag("billing", 0).timeout(MOMENT).wait().unwrap_err();
    assert!(format!("{error:?}").contains("\n    orders/0: committed 2, end 5, lag 3"), "{error:?}");
    assert!(matches!(broker.until_members("absent", 1).timeout(MOMENT).wait(), Err(Error::TimedOut(_))));
    assert!(matches!(broker.until_fetch("orders", 0).timeout(MOMENT).wait(), Err(Error::TimedOut(_))));
    assert_eq!(broker.until_lag("billing", 3).wait()?.partitions[0].committed, Some(2));

    assert!(matches!(broker.evict_client("billing", "absent"), Err(Error::NotFound(_))));
    assert!(matches!(broker.rebalance("billing"), Err(Error::Invalid(_))));
    assert!(matches!(broker.expire_transaction("absent"), Err(Error::NotFound(_))));
    broker.delete_offsets("billing", "orders")?;
    assert_eq!(broker.group("billing")?.lag, 0);
    broker.delete_group("billing")?;
    assert!(broker.groups()?.is_empty());
    Ok(())
}

#[test]
fn a_reset_that_keeps_clients_ends_every_kind_of_fault() -> Result<(), Error> {
    let broker = Broker::builder().brokers(2).topic("orders", 1).start()?;
    broker.append("orders", 0, Batch::count(5))?;
    broker.start_chaos(1, Duration::from_secs(3600))?;
    assert_eq!(broker.stop_chaos()?.len(), 1);
    broker.add_fault(Fault::hold("Fetch"))?;
    broker.stop_broker(1)?;
    broker.set_disk(Disk::Slow(MOMENT))?;
    assert_eq!(broker.why()?.findings.len(), 2);

    broker.reset_keeping_clients()?;
    assert_eq!((broker.why()?.findings, broker.offsets("orders", 0)?.start), (vec![], 5));
    broker.assert_faults_fired();
    Ok(())
}

/// The test runs itself in a child process, where it fails.
#[test]
fn a_panic_prints_the_findings() -> Result<(), Error> {
    if std::env::var_os("MEANT_TO_FAIL").is_some() {
        let broker = Broker::builder().topic("orders", 1).start()?;
        broker.append("orders", 0, Batch::count(2).transaction(Transaction::Open))?;
        panic!("nothing arrived");
    }
    let mut child = Command::new(std::env::current_exe()?);
    let output = child.arg("a_panic_prints_the_findings").env("MEANT_TO_FAIL", "1").output()?;
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(printed.contains("nothing arrived") && printed.contains("open_transaction: "), "{printed}");
    Ok(())
}
