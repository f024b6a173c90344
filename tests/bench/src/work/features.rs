//! The same requests with ACLs, quotas, fetch sessions and transactions v2 on, and with all of them off.

use anyhow::{Result, ensure};
use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::{AlterClientQuotasRequest, CreateAclsRequest, FetchRequest};
use lowmark_net::client::text;

use super::Bench;
use crate::contender::Running;
use crate::link::{Link, Prepared, batch, check};

const TOPIC: &str = "orders";
const TRANSACTIONAL_ID: &str = "billing";
const OTHER_ACLS: usize = 100;
const SLICES: usize = 10;
const REQUESTS: usize = 1000;
const TRANSACTIONS: usize = 300;

/// Allows `principal` everything on one resource. The numbers are those of the wire.
fn allow(principal: &str, resource_type: i8, name: &str) -> AclCreation {
    let (literal, all_operations, allowed) = (3, 2, 3);
    AclCreation::default()
        .with_resource_type(resource_type)
        .with_resource_name(text(name))
        .with_resource_pattern_type(literal)
        .with_principal(text(principal))
        .with_host(text("*"))
        .with_operation(all_operations)
        .with_permission_type(allowed)
}

fn set_acls(link: &mut Link) -> Result<()> {
    let (topic, transactional_id) = (2, 5);
    link.create_topic("other-0", 1, &[])?;
    let mut acls: Vec<_> =
        (0..OTHER_ACLS).map(|number| allow("User:other", topic, &format!("other-{number}"))).collect();
    acls.push(allow("User:ANONYMOUS", topic, TOPIC));
    acls.push(allow("User:ANONYMOUS", transactional_id, TRANSACTIONAL_ID));
    let reply = link.call(1, &CreateAclsRequest::default().with_creations(acls))?;
    reply.results.iter().try_for_each(|result| check(result.error_code))?;
    ensure!(link.fetch("other-0", 0, 1).is_err(), "the ACLs are not enforced");
    Ok(())
}

/// Quotas for every client, which are metered and never reached.
fn set_quotas(link: &mut Link) -> Result<()> {
    let quotas = ["producer_byte_rate", "consumer_byte_rate", "request_percentage"];
    let entry = EntryData::default()
        .with_entity(vec![EntityData::default().with_entity_type(text("client-id")).with_entity_name(None)])
        .with_ops(quotas.map(|key| OpData::default().with_key(text(key)).with_value(1e9)).into());
    let reply = link.call(0, &AlterClientQuotasRequest::default().with_entries(vec![entry]))?;
    check(reply.entries.first().map(|entry| entry.error_code))
}

/// Fetches one batch at a time from the log's start on, in a session or without.
fn cpu_per_fetch(broker: &Running, link: &mut Link, in_session: bool) -> Result<f64> {
    let mut request = FetchRequest::default().with_session_epoch(if in_session { 0 } else { -1 });
    let mut offset = 0;
    broker.cpu_micros_each(REQUESTS, || {
        let partition = FetchPartition::default().with_fetch_offset(offset).with_partition_max_bytes(1);
        request.topics = vec![FetchTopic::default().with_topic(text(TOPIC)).with_partitions(vec![partition])];
        let reply = link.call(11, &request)?;
        check(reply.responses.iter().flat_map(|topic| &topic.partitions).next().map(|one| one.error_code))?;
        ensure!(in_session == (reply.session_id != 0), "the fetch is in session {}", reply.session_id);
        request.session_id = reply.session_id;
        request.session_epoch += i32::from(in_session);
        offset += 1;
        Ok(())
    })
}

pub fn run(bench: &mut Bench) -> Result<()> {
    let on = bench
        .lowmark
        .clone()
        .named("on")
        .with_flag("--kafka-version", "4.4")
        .with_setting("authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer")
        .with_setting("allow.everyone.if.no.acl.found=true");
    let brokers = [on.start()?, bench.lowmark.clone().named("off").start()?];
    for broker in &brokers {
        broker.connect()?.create_topic(TOPIC, 1, &[])?;
    }
    set_acls(&mut brokers[0].connect()?)?;
    set_quotas(&mut brokers[0].connect()?)?;
    let request = Prepared::new(TOPIC, 0, batch(1, 100, None))?;
    bench.repeat_in_slices(SLICES, |report| {
        for broker in report.in_turn(&brokers) {
            let is_on = broker.name == "on";
            let mut link = broker.connect()?;
            let cpu = broker.cpu_micros_each(REQUESTS, || link.produce(&request, 1, 1))?;
            report.add("features, a produce of one record, CPU µs", &broker.name, cpu);

            let cpu = cpu_per_fetch(broker, &mut link, is_on)?;
            report.add("features, a fetch of one record, CPU µs", &broker.name, cpu);

            let transact = if is_on { Link::transact_v2 } else { Link::transact };
            let mut producer = link.init_producer(TRANSACTIONAL_ID)?;
            let cpu = broker.cpu_micros_each(TRANSACTIONS, || transact(&mut link, &mut producer, TOPIC))?;
            report.add("features, a transaction of one record, CPU µs", &broker.name, cpu);
        }
        Ok(())
    })
}
