use std::sync::atomic::{AtomicBool, Ordering};

use lowmark_net::client::{ClientError, FetchOptions, OffsetSpec};
use lowmark_records::Record;

use super::*;
use crate::support::batch;

/// The records at `offset`, the next offset and the log start; `None` if it is out of range.
type Answer = Option<(Vec<Record>, i64, i64)>;

async fn ask_kafka(clients: &Clients, offset: i64, read_committed: bool) -> Answer {
    let options = FetchOptions { read_committed, ..FetchOptions::default() };
    let fetched = match clients.kafka.fetch(TOPIC, 0, KafkaOffset(offset), options).await {
        Err(ClientError::OffsetOutOfRange { .. }) => return None,
        fetched => fetched.unwrap(),
    };
    let (records, next) = fetched.records().unwrap();
    Some((records, next.0, fetched.start_offset.unwrap().0))
}

async fn ask_grpc(clients: &Clients, offset: i64, read_committed: bool) -> Answer {
    let outcome = clients.consume(ConsumeRequest { read_committed, ..at(offset) }).await;
    let reply = outcome.map_err(|status| assert_eq!(range_of(&status).0, offset)).ok()?;
    Some((reply.records.into_iter().map(Record::from).collect(), reply.next_offset, reply.start_offset.unwrap()))
}

#[tokio::test]
async fn they_agree_at_every_offset_wherever_the_log_starts() {
    let clients = Clients::open();
    clients.append(fill(BatchBuilder::new(Codec::Gzip), 3)).await; // 0 to 2
    let aborted = clients.begin("aborted", 2).await; // 3, 4
    let committed = clients.begin("committed", 2).await; // 5, 6
    aborted.end(false).await; // 7
    committed.end(true).await; // 8
    clients.append(batch(1)).await; // 9
    let _open = clients.begin("open", 2).await; // 10, 11
    let end = 12;

    for start in 0..=end {
        clients.truncate(start).await;
        for (read_committed, visible) in [(false, &[0, 1, 2, 3, 4, 5, 6, 9, 10, 11][..]), (true, &[0, 1, 2, 5, 6, 9])] {
            for offset in (-3..=end + 1).chain([i64::MIN, i64::MAX]) {
                let case = format!("offset {offset}, start {start}, read_committed {read_committed}");
                let answer = ask_grpc(&clients, offset, read_committed).await;
                assert_eq!(answer, ask_kafka(&clients, offset, read_committed).await, "{case}");
                let expected = visible.iter().copied().filter(|&visible| visible >= offset).collect::<Vec<_>>();
                let seen = answer.map(|(records, _, start)| (records.iter().map(|r| r.offset.0).collect(), start));
                assert_eq!(seen, (start..=end).contains(&offset).then_some((expected, start)), "{case}");
            }
        }
    }
}

#[tokio::test]
async fn a_read_that_races_a_truncation_is_whole_or_out_of_range() {
    let (clients, is_over) = (Clients::open(), AtomicBool::new(false));
    let churn = async {
        for round in 0..150 {
            clients.append(batch(4)).await;
            clients.truncate(4 * round + 1).await;
            clients.truncate(4 * round + 3).await;
        }
        is_over.store(true, Ordering::Relaxed);
    };
    let read_at_the_start = async |through_grpc| {
        while !is_over.load(Ordering::Relaxed) {
            let offset = clients.kafka.list_offset(TOPIC, 0, OffsetSpec::Earliest).await.unwrap().0;
            let answer = if through_grpc {
                ask_grpc(&clients, offset, false).await
            } else {
                ask_kafka(&clients, offset, false).await
            };
            if let Some((records, next, start)) = answer {
                assert_eq!(start, offset);
                assert!(records.iter().map(|record| record.offset.0).eq(offset..next));
            }
        }
    };
    tokio::join!(churn, read_at_the_start(true), read_at_the_start(false));
}

#[tokio::test]
async fn a_truncation_ends_the_long_polls_that_it_overtakes() {
    let clients = Clients::open();
    let _open = clients.begin("holds-readers-back", 5).await;
    let options = FetchOptions { read_committed: true, max_wait: std::time::Duration::MAX, ..FetchOptions::default() };
    let request = ConsumeRequest { read_committed: true, max_wait_ms: i32::MAX, ..at(0) };
    let (fetched, consumed, ()) =
        tokio::join!(clients.kafka.fetch(TOPIC, 0, KafkaOffset(0), options), clients.consume(request), async {
            assert_eq!(ask_grpc(&clients, 0, true).await, ask_kafka(&clients, 0, true).await);
            clients.truncate(3).await;
        });
    assert!(matches!(fetched, Err(ClientError::OffsetOutOfRange { .. })), "{fetched:?}");
    assert_eq!(range_of(&consumed.unwrap_err()), (0, 3, 5));
}
