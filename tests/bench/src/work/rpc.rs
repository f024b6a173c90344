//! The two protocols reading the same 1 KiB records, a MiB a request. Both clients end up with each record in hand.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use lowmark_net::http::grpc_channel;
use lowmark_proto::grpc::ConsumeRequest;
use lowmark_proto::grpc::log_client::LogClient;
use lowmark_records::{KafkaOffset, read_fetched};

use super::large::{BATCHES, IN_FLIGHT, RECORDS_PER_BATCH};
use super::{Bench, GIB, MIB};
use crate::link::{Prepared, batch};

const TOPIC: &str = "protocols";
const SLICES: usize = 3;
const END: i64 = (BATCHES * RECORDS_PER_BATCH) as i64;

async fn consume(address: &str) -> Result<()> {
    let mut client = LogClient::new(grpc_channel(address, &Default::default())?);
    let mut offset = 0;
    while offset < END {
        let reply =
            client.consume(ConsumeRequest { topic: TOPIC.into(), offset, ..Default::default() }).await?.into_inner();
        ensure!(!reply.records.is_empty(), "a read below the end gave no record");
        offset = reply.next_offset;
    }
    Ok(())
}

async fn subscribe(address: &str) -> Result<()> {
    let mut client = LogClient::new(grpc_channel(address, &Default::default())?);
    let mut replies =
        client.subscribe(ConsumeRequest { topic: TOPIC.into(), ..Default::default() }).await?.into_inner();
    while replies.message().await?.context("the stream ended")?.next_offset < END {}
    Ok(())
}

/// tonic takes a new buffer for each reply, which glibc would map and fault in every time. The Kafka side reuses one.
fn keep_freed_buffers() {
    #[cfg(target_env = "gnu")]
    for parameter in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
        // SAFETY: it only sets a parameter, and no other thread runs.
        unsafe { libc::mallopt(parameter, 16 << 20) };
    }
}

fn decode(batches: &[u8]) -> Result<()> {
    let (records, _) = read_fetched(&Bytes::copy_from_slice(batches), KafkaOffset(0), &[])?;
    ensure!(!records.is_empty(), "a read below the end gave no record");
    Ok(())
}

pub fn run(bench: &mut Bench) -> Result<()> {
    keep_freed_buffers();
    let broker = bench.lowmark.start()?;
    let (mut link, address) = (broker.connect()?, broker.printed_address("\"rpc\"")?.to_string());
    link.create_topic(TOPIC, 1, &[])?;
    link.produce(&Prepared::new(TOPIC, 0, batch(RECORDS_PER_BATCH, 1024, None))?, BATCHES, IN_FLIGHT)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    bench.repeat_in_slices(SLICES, |report| {
        let protocols = [
            ("gRPC Consume", broker.time(|| runtime.block_on(consume(&address)))?),
            ("gRPC Subscribe", broker.time(|| runtime.block_on(subscribe(&address)))?),
            ("Kafka fetch", broker.time(|| link.drain(TOPIC, END, decode))?),
            ("Kafka fetch, records not decoded", broker.time(|| link.drain(TOPIC, END, |_| Ok(())))?),
        ];
        for (protocol, (seconds, cpu)) in protocols {
            let bytes = END as f64 * 1024.0;
            report.add("1 KiB records read, MiB/s", protocol, bytes / MIB / seconds);
            report.add("1 KiB records read, CPU s per GiB", protocol, cpu * GIB / bytes);
        }
        Ok(())
    })
}
