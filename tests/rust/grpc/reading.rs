use lowmark_records::Header;

use super::*;
use crate::support::batch;

#[tokio::test]
async fn a_reply_holds_a_record_however_small_the_limit_and_whatever_comes_first() {
    let clients = Clients::open();
    for id in ["first", "second"] {
        clients.begin(id, 2).await.end(false).await;
    }
    clients.append(batch(3)).await;
    let reply = clients.consume(ConsumeRequest { max_bytes: 1, read_committed: true, ..at(0) }).await.unwrap();
    assert_eq!((offsets(&reply), reply.next_offset, reply.high_watermark), (vec![6], 7, 9));
}

#[tokio::test]
async fn a_batch_that_compresses_well_comes_in_replies_of_the_default_size() {
    let clients = Clients::open();
    clients.append(zeros(Codec::Zstd, 60, 100_000)).await;
    for first in (0..60).step_by(10) {
        let reply = clients.consume(at(first)).await.unwrap();
        assert_eq!((offsets(&reply), reply.next_offset), ((first..first + 10).collect(), first + 10));
    }
}

#[tokio::test]
async fn a_header_key_that_is_not_text_does_not_spoil_the_reply() {
    let (clients, mut builder) = (Clients::open(), BatchBuilder::new(Codec::None));
    builder.push(now_ms(), None, None, &[Header { key: Bytes::from_static(b"a\xff"), value: None }]);
    clients.append(builder.finish()).await;
    assert_eq!(clients.consume(at(0)).await.unwrap().records[0].headers[0].key, "a\u{fffd}");
}

#[tokio::test]
async fn a_long_poll_ends_with_the_next_append_or_empty_when_its_time_is_up() {
    let clients = Clients::open();
    let (reply, ()) = tokio::join!(clients.consume(ConsumeRequest { max_wait_ms: i32::MAX, ..at(0) }), async {
        let timed_out = clients.consume(ConsumeRequest { max_wait_ms: 20, ..at(0) }).await.unwrap();
        assert_eq!((offsets(&timed_out), timed_out.next_offset, timed_out.start_offset), (vec![], 0, Some(0)));
        clients.append(batch(2)).await;
    });
    assert_eq!(offsets(&reply.unwrap()), [0, 1]);
}

#[tokio::test]
async fn a_stream_follows_the_log_and_ends_with_its_topic() {
    let mut clients = Clients::open();
    let mut stream = clients.log.subscribe(at(0)).await.unwrap().into_inner();
    for expected in [[0, 1], [2, 3]] {
        clients.append(batch(2)).await;
        assert_eq!(offsets(&stream.message().await.unwrap().unwrap()), expected);
    }
    clients.kafka.delete_topic(TOPIC).await.unwrap();
    assert_eq!(stream.message().await.unwrap_err().code(), Code::NotFound);
}

#[tokio::test]
async fn a_stream_waits_for_its_reader_and_so_can_be_overtaken() {
    let (mut clients, end) = (Clients::open(), 16);
    let mut stream = clients.log.subscribe(at(0)).await.unwrap().into_inner();
    for _ in 0..end {
        clients.append(zeros(Codec::None, 1, 1_000_000)).await;
    }
    assert_eq!(offsets(&stream.message().await.unwrap().unwrap()), [0]);
    clients.truncate(end).await;
    let mut next = 1;
    let status = loop {
        match stream.message().await {
            Ok(reply) => assert_eq!(offsets(&reply.unwrap()), [next]),
            Err(status) => break status,
        }
        next += 1;
        assert!(next < end, "the whole log was read ahead of the client");
    };
    assert_eq!(range_of(&status), (next, end, end));
}

#[tokio::test]
async fn clients_that_never_read_make_replies_small_and_shut_nobody_out() {
    let (clients, mut stalled) = (Clients::open(), Vec::new());
    clients.append(zeros(Codec::Zstd, 300, 100_000)).await;
    while clients.consume(at(0)).await.unwrap().records.len() > 1 {
        assert!(stalled.len() < 30, "unread replies are not counted");
        let channel = grpc_channel(&clients.broker.rpc_addr().to_string(), &ClientSecurity::default()).unwrap();
        let mut log = LogClient::new(channel);
        stalled.push((log.subscribe(ConsumeRequest { max_bytes: i32::MAX, ..at(0) }).await.unwrap(), log));
    }
    drop(stalled);
    let recovery = async { while clients.consume(at(0)).await.unwrap().records.len() == 1 {} };
    tokio::time::timeout(std::time::Duration::from_secs(60), recovery).await.expect("dropped replies are uncounted");
}

#[tokio::test]
async fn a_bad_request_is_told_apart_from_a_bad_offset() {
    let clients = Clients::open();
    for (request, code) in [
        (ConsumeRequest { topic: "absent".into(), ..at(-1) }, Code::NotFound),
        (ConsumeRequest { topic: "é\n".repeat(50_000), ..at(0) }, Code::NotFound),
        (ConsumeRequest { partition: 1, ..at(0) }, Code::NotFound),
        (ConsumeRequest { partition: -1, ..at(0) }, Code::NotFound),
        (ConsumeRequest { max_bytes: -1, ..at(0) }, Code::InvalidArgument),
    ] {
        assert_eq!(clients.consume(request).await.unwrap_err().code(), code);
    }
}
