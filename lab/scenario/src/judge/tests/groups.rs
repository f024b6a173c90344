use super::*;

/// One member has delivered offsets 0 to 4, and committed `offset`.
fn committed(offset: i64) -> Run {
    Run::consumer("earliest", plain_log(0..5), None).read(0..5).wait_at(5).ask("OffsetCommit", Some(offset), None)
}

fn second_member_joins(run: Run) -> Run {
    run.tell(Event::Started { client: 1 }).ask("JoinGroup", None, None)
}

#[test]
fn a_commit_names_the_next_offset_to_read() {
    assert_eq!(committed(5).judge.lagging_commit(), None);
    assert!(committed(4).judge.lagging_commit().unwrap().detail.contains("at offset 4, though it delivered offset 4"));
    committed(5).passes();
    committed(6).fails(Flaw::WrongCommit, "offset 6, but had fetched only up to 5");
}

#[test]
fn a_member_that_rejoins_goes_back_no_further_than_the_commit() {
    let rejoined = || committed(3).ask("JoinGroup", None, None);
    rejoined().read(3..5).wait_at(5).passes();
    rejoined().read(2..5).fails(Flaw::Repeated, "offset 2, below the committed offset 3");
    rejoined().ask("OffsetFetch", Some(-1), None).read(0..5).wait_at(5).passes();
}

#[test]
fn a_second_member_begins_at_the_commit() {
    second_member_joins(committed(3)).fetch(3..5).member_prints(1, 3..5).wait_at(5).passes();
    let from_the_start = second_member_joins(committed(3)).fetch(0..5).member_prints(1, 0..5);
    from_the_start.fails(Flaw::Repeated, "offset 0, below the committed offset 3");
}

#[test]
fn one_members_output_may_overtake_anothers() {
    let handed_over =
        || second_member_joins(committed(5).log(plain_log(0..9)).fetch(5..7)).fetch(7..9).member_prints(1, 7..9);
    handed_over().print(5..7).wait_at(9).passes();
    handed_over().wait_at(9).fails(Flaw::Skipped, "offset 5");
}

#[test]
fn two_members_may_deliver_one_record_only_around_a_rebalance() {
    let both_deliver = |run: Run| run.log(plain_log(0..6)).read(5..6).member_prints(1, 5..6).wait_at(6);
    both_deliver(second_member_joins(committed(5))).passes();
    both_deliver(second_member_joins(committed(5)).tell(Event::GroupStable)).fails(Flaw::Repeated, "two members");
}

#[test]
fn a_recreated_topic_is_owed_from_its_start_once_the_position_is_reset() {
    let recreated = || {
        let run = committed(5).tell(Event::Lost { partition: 0, from: 0 }).tell(Event::Recreated);
        run.log(plain_log(0..0)).out_of_range(5).wait_at(0).log(plain_log(0..2))
    };
    recreated().read(0..2).wait_at(2).passes();
    recreated().wait_at(2).fails(Flaw::Skipped, "the next record is 0");
}
