//! Costs that must stay flat as a group grows, and the memory of groups whose coordinator moves.

use anyhow::{Result, ensure};
use bytes::Bytes;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, JoinGroupRequest, SyncGroupRequest};
use kafka_protocol::protocol::StrBytes;
use lowmark_net::client::text;
use serde_json::json;

use super::{Bench, LARGE, SMALL};
use crate::contender::Running;
use crate::link::{Link, check};

const SIZES: [(&str, usize); 2] = [(SMALL, 200), (LARGE, 2000)];
const GROUP: &str = "billing";
const TOPIC: &str = "orders";
const SLICES: usize = 4;
const JOINS: usize = 20;
const JOIN_VERSION: i16 = 5;
const SYNC_VERSION: i16 = 3;
const MOVED_GROUPS: usize = 10_000;

fn heartbeat(member: usize) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest::default().with_group_id(text(GROUP)).with_member_id(text(&format!("m{member}")))
}

fn join_consumer(link: &mut Link, member: usize) -> Result<()> {
    let request = heartbeat(member)
        .with_rebalance_timeout_ms(300_000)
        .with_subscribed_topic_names(Some(vec![text(TOPIC)]))
        .with_topic_partitions(Some(Vec::new()));
    check(link.call(1, &request)?.error_code)
}

/// The topic has two partitions for each member, so every join moves some.
fn consumer_joins(bench: &mut Bench) -> Result<()> {
    let mut groups = Vec::new();
    for (name, members) in SIZES {
        let broker = bench.throwaway.clone().named(name).start()?;
        let mut link = broker.connect()?;
        link.create_topic(TOPIC, 2 * members as i32, &[])?;
        (0..members).try_for_each(|member| join_consumer(&mut link, member))?;
        groups.push((broker, members));
    }
    bench.repeat_in_slices(SLICES, |report| {
        for (broker, members) in report.in_turn(&groups) {
            let mut link = broker.connect()?;
            let newcomers = *members..members + JOINS;
            let (_, cpu) = broker.time(|| newcomers.clone().try_for_each(|member| join_consumer(&mut link, member)))?;
            report.add("a KIP-848 join among 200 and 2,000 members, CPU µs", &broker.name, cpu * 1e6 / JOINS as f64);
            for member in newcomers {
                check(link.call(1, &heartbeat(member).with_member_epoch(-1))?.error_code)?;
            }
        }
        Ok(())
    })
}

/// Members with a connection each, and their ids.
struct ClassicGroup {
    broker: Running,
    members: Vec<(Link, StrBytes)>,
}

fn join_request(member_id: &StrBytes, metadata: u64) -> JoinGroupRequest {
    let protocol = JoinGroupRequestProtocol::default().with_name(text("range"));
    JoinGroupRequest::default()
        .with_group_id(text(GROUP))
        .with_member_id(member_id.clone())
        .with_session_timeout_ms(300_000)
        .with_rebalance_timeout_ms(300_000)
        .with_protocol_type(text("bench"))
        .with_protocols(vec![protocol.with_metadata(Bytes::copy_from_slice(&metadata.to_be_bytes()))])
}

/// Every member joins and syncs. Their metadata is new, so whichever join arrives first begins a rebalance.
fn rebalance(members: &mut [(Link, StrBytes)]) -> Result<()> {
    let metadata = fastrand::u64(..);
    for (link, id) in members.iter_mut() {
        link.ask(JOIN_VERSION, &join_request(id, metadata))?;
    }
    for (link, id) in members.iter_mut() {
        let joined = link.reply::<JoinGroupRequest>(JOIN_VERSION)?;
        check(joined.error_code)?;
        let assignments = joined.members.into_iter().map(|member| {
            SyncGroupRequestAssignment::default().with_member_id(member.member_id).with_assignment(member.metadata)
        });
        let request = SyncGroupRequest::default()
            .with_group_id(text(GROUP))
            .with_member_id(id.clone())
            .with_generation_id(joined.generation_id)
            .with_assignments(assignments.collect());
        link.ask(SYNC_VERSION, &request)?;
    }
    for (link, _) in members {
        let synced = link.reply::<SyncGroupRequest>(SYNC_VERSION)?;
        check(synced.error_code)?;
        ensure!(synced.assignment[..] == metadata.to_be_bytes(), "a member was left out of the rebalance");
    }
    Ok(())
}

impl ClassicGroup {
    fn form(broker: Running, size: usize) -> Result<Self> {
        let mut members = Vec::new();
        for _ in 0..size {
            let mut link = broker.connect()?;
            let id = link.call(JOIN_VERSION, &join_request(&StrBytes::new(), 0))?.member_id;
            members.push((link, id));
        }
        // The first member forms a generation at once. The next one waits for every id that was given out.
        rebalance(&mut members[..1])?;
        Ok(Self { broker, members })
    }
}

fn classic_rebalances(bench: &mut Bench) -> Result<()> {
    let mut groups = Vec::new();
    for (name, size) in SIZES {
        groups.push(ClassicGroup::form(bench.throwaway.clone().named(name).start()?, size)?);
    }
    bench.repeat_in_slices(SLICES, |report| {
        for &index in report.in_turn(&[0, 1]) {
            let ClassicGroup { broker, members } = &mut groups[index];
            let (_, cpu) = broker.time(|| rebalance(members))?;
            let each = cpu * 1e6 / members.len() as f64;
            report.add("a classic rebalance of 200 and 2,000 members, CPU µs for each", &broker.name, each);
        }
        Ok(())
    })
}

fn coordinator_move(bench: &mut Bench) -> Result<()> {
    // The second broker would take the port after the first, which may not be free.
    let contender = bench.lowmark.clone().with_flag("--brokers", "2").with_flag("--kafka", "127.0.0.1:0");
    bench.repeat(|report, _| {
        let mut broker = contender.start()?;
        broker.address = broker.printed_address("\"kafka\"")?;
        let admin = broker.admin()?;
        admin.post("/v1/coordinators/move", json!({"broker": 0}))?;
        let mut link = broker.connect()?;
        link.create_topic(TOPIC, 1, &[])?;
        let commit = |link: &mut Link, number| link.commit_offset(&format!("group-{number}"), TOPIC, 1);
        // This fills the journal, whose memory is not the groups'.
        (0..MOVED_GROUPS).try_for_each(|_| commit(&mut link, 0))?;
        admin.get("/v1/groups/group-0")?;
        let without_groups = broker.resident_mib()?;

        (0..MOVED_GROUPS).try_for_each(|number| commit(&mut link, number))?;
        report.add("memory of 10,000 groups, MiB", "before", broker.resident_mib()? - without_groups);
        admin.post("/v1/coordinators/move", json!({"broker": 1}))?;
        admin.get("/v1/groups/group-0")?;
        report.add("memory of 10,000 groups, MiB", "after a coordinator move", broker.resident_mib()? - without_groups);
        Ok(())
    })
}

pub fn run(bench: &mut Bench) -> Result<()> {
    consumer_joins(bench)?;
    classic_rebalances(bench)?;
    coordinator_move(bench)
}
