use kafka_protocol::ResponseError::*;
use lowmark_groups::{Committer, Config, NewOffset};

use crate::rig::*;

fn of_group(group_id: &str) -> Committer<'_> {
    Committer { group_id, ..committer("", -1) }
}

#[test]
fn at_the_limit_on_offsets_those_that_exist_can_still_move() {
    let mut rig = Rig::with(Config { max_offsets: 2, ..Config::default() });
    for partition in 0..2 {
        rig.commit(of_group(GROUP), new_offset("t", partition, 1)).unwrap();
    }
    assert_eq!(rig.commit(of_group(GROUP), new_offset("t", 2, 1)), Err(InvalidCommitOffsetSize));
    assert_eq!(rig.commit(of_group(GROUP), new_offset("t", 1, 2)), Ok(()));
    rig.step(|it, _| it.delete_offsets(GROUP, &[("t", 0)])).unwrap();
    assert_eq!(rig.commit(of_group(GROUP), new_offset("t", 2, 1)), Ok(()));
}

#[test]
fn the_bytes_of_offsets_are_given_back_however_they_go() {
    let mut rig = Rig::with(Config { max_offset_bytes: 6000, ..Config::default() });
    let note = "m".repeat(4000);
    let large = |partition| NewOffset { metadata: &note, ..new_offset("t", partition, 1) };
    for round in 0..30 {
        assert_eq!(rig.commit_in(round, of_group(GROUP), large(0)), Ok(()), "round {round}");
        assert_eq!(rig.commit(of_group(GROUP), large(1)), Err(InvalidCommitOffsetSize));
        rig.end_transaction(round, round % 3 > 0);
        match round % 3 {
            1 => rig.create_topic("t", 4),
            2 => rig.step(|it, _| it.delete_group(GROUP)).unwrap(),
            _ => {}
        }
    }
}

#[test]
fn no_request_makes_a_group_beyond_the_limit() {
    let mut rig = Rig::with(Config { max_groups: 1, ..Config::default() });
    rig.commit(of_group("other"), new_offset("t", 0, 1)).unwrap();
    assert_eq!(rig.commit(of_group(GROUP), new_offset("t", 0, 1)), Err(InvalidCommitOffsetSize));
    assert_eq!(rig.beat(&consumer_join("a", &["t"])), Err(GroupMaxSizeReached));
    assert_eq!(error_of(rig.join_now(3, &join_request("", &["range"])).error_code), Some(GroupMaxSizeReached));
    assert_eq!(rig.coordinator.group_ids(), ["other"]);
}

#[test]
fn members_are_refused_at_the_limit_on_memory_and_give_theirs_back() {
    let mut rig = Rig::with(Config { max_group_bytes: 10_000, ..Config::default() });
    let fill = |rig: &mut Rig| (0..).take_while(|n| rig.beat(&consumer_join(&format!("m{n}"), &["t"])).is_ok()).count();
    let admitted = fill(&mut rig);
    assert!((2..10).contains(&admitted), "{admitted}");
    assert!(rig.beat(&consumer_join("m0", &["t"])).is_ok(), "a known member takes no more");
    rig.advance(45_000);
    let waiters: Vec<_> = (0..20).map(|_| rig.join("")).collect();
    assert_eq!(error_of(rig.joined(waiters[19]).error_code), Some(GroupMaxSizeReached));
    (0..3).for_each(|_| rig.advance(400_000));
    assert_eq!(fill(&mut rig), admitted);
}
