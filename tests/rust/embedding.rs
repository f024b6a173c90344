//! `lowmark::Broker` as a test uses it.

use std::net::TcpStream;

use lowmark::{Broker, Error};

use crate::support::{batch, connect, fetch, fetch_request, produce, spans};

#[test]
fn dropping_a_broker_frees_its_folder() {
    let broker = Broker::builder().topic("t", 2).start().unwrap();
    let folder = broker.data_dir().to_owned();
    assert!(folder.is_dir());
    TcpStream::connect(broker.rpc_addr()).unwrap();
    drop(broker);
    assert!(!folder.exists());
}

#[tokio::test]
async fn a_restart_keeps_the_ports_and_records_and_begins_a_new_epoch() {
    let broker = Broker::builder().topic("t", 1).start().unwrap();
    let addresses = (broker.kafka_addr(), broker.rpc_addr(), broker.registry_url(), broker.admin_url());
    produce(&mut connect(&broker).await, "t", batch(3)).await;
    broker.restart().unwrap();
    assert_eq!(addresses, (broker.kafka_addr(), broker.rpc_addr(), broker.registry_url(), broker.admin_url()));

    let mut link = connect(&broker).await;
    assert_eq!(produce(&mut link, "t", batch(2)).await.base_offset, 3);
    let data = fetch(&mut link, &fetch_request("t", 0)).await;
    assert_eq!(spans(&data), [(0, 2), (3, 4)]);
    let records = data.records.unwrap();
    let epochs: Vec<_> = lowmark_records::batches(&records).map(|batch| batch.unwrap().header.leader_epoch).collect();
    assert_eq!(epochs, [0, 1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hundred_brokers_run_side_by_side() {
    // A shell's usual soft limit of 1,024 open files is too few for a hundred brokers' sockets.
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    let raised = rustix::process::Rlimit { current: limit.maximum.or(Some(10_240)), ..limit };
    rustix::process::setrlimit(rustix::process::Resource::Nofile, raised).unwrap();

    let brokers: Vec<_> = (0..100).map(|_| Broker::builder().topic("t", 1).start().unwrap()).collect();
    for (index, broker) in brokers.iter().enumerate() {
        produce(&mut connect(broker).await, "t", batch(index + 1)).await;
    }
    for (index, broker) in (0..).zip(&brokers) {
        assert_eq!(spans(&fetch(&mut connect(broker).await, &fetch_request("t", 0)).await), [(0, index)]);
    }
}

#[test]
fn a_broker_can_be_shared_between_threads() {
    let broker = Broker::start().unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| broker.restart().unwrap());
        }
    });
    std::thread::spawn(move || broker.stop()).join().unwrap().unwrap();
}

#[test]
fn a_data_folder_serves_one_broker_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let builder = Broker::builder().data_dir(folder.path());
    let first = builder.clone().start().unwrap();
    assert!(matches!(builder.clone().start(), Err(Error::Locked { .. })));
    drop(first);
    builder.start().unwrap();
}

#[test]
fn a_port_in_use_is_named() {
    let first = Broker::start().unwrap();
    let error = Broker::builder().rpc(first.rpc_addr()).start().unwrap_err();
    assert!(matches!(error, Error::Listen { listener: "rpc", address, .. } if address == first.rpc_addr()), "{error}");
}

#[test]
fn bad_choices_are_refused_with_their_cause() {
    let cases = [
        (Broker::builder().set("num.partition", 3), "num.partitions"),
        (Broker::builder().set("api.max.versions", "Fetc:11"), "Fetch"),
        (Broker::builder().set("api.max.versions", "Fetch:3"), "oldest version here is 4"),
        (Broker::builder().brokers(0), "from 1 to 64"),
        (Broker::builder().topic("a/b", 1), "a/b"),
        (Broker::builder().advertise("host:port"), "host:port"),
    ];
    for (builder, cause) in cases {
        let error = builder.start().unwrap_err();
        assert!(matches!(&error, Error::Invalid(text) if text.contains(cause)), "{error}");
    }
}
