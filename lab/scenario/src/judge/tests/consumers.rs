use super::*;

fn earliest(offsets: Range<i64>) -> Run {
    Run::consumer("earliest", plain_log(offsets), None)
}

#[test]
fn every_record_once_and_in_order_passes() {
    earliest(0..5).read(0..5).wait_at(5).passes();
}

#[test]
fn a_gap_is_a_skip_unless_the_record_comes_later() {
    earliest(0..5).fetch(0..5).print([0, 1, 3, 4]).wait_at(5).fails(Flaw::Skipped, "offset 2, but went on to 3");
    earliest(0..5).fetch(0..5).print([0, 1, 3, 2]).fails(Flaw::OutOfOrder, "offset 2 after offset 3");
}

#[test]
fn a_skip_is_not_forgiven_when_the_record_is_deleted_later() {
    earliest(0..3).fetch(0..3).print([0, 2]).log(plain_log(3..3)).wait_at(3).fails(Flaw::Skipped, "offset 1");
}

#[test]
fn jumping_to_the_end_under_earliest_is_a_skip() {
    earliest(0..5).wait_at(5).fails(Flaw::Skipped, "offset 5; the next record is 0");
}

#[test]
fn a_record_that_was_fetched_but_never_printed_is_a_stall() {
    earliest(0..5).fetch(0..5).print(0..3).wait_at(5).fails(Flaw::Stalled, "never printed the next record, 3");
}

#[test]
fn going_back_needs_a_rebalance_and_a_fetch() {
    earliest(0..3).read(0..3).read(0..3).fails(Flaw::Repeated, "offset 0 twice");
    let rejoined = || earliest(0..3).read(0..3).ask("JoinGroup", None, None);
    rejoined().wait_at(3).print([2]).fails(Flaw::Repeated, "offset 2 twice");
    rejoined().read(0..3).wait_at(3).passes();
    rejoined().read(0..3).read(0..3).fails(Flaw::Repeated, "offset 0 twice");
}

#[test]
fn a_deleted_record_may_be_delivered_only_if_it_was_fetched_first() {
    let overtaken = || earliest(0..10).fetch(0..3).log(plain_log(6..10)).out_of_range(3).fetch(6..10);
    overtaken().print([0, 1, 2, 6, 7, 8, 9]).wait_at(10).passes();
    overtaken().print(6..10).wait_at(10).passes();
    overtaken().print([0, 1, 2, 5]).fails(Flaw::Deleted, "offset 5, which was deleted");
}

#[test]
fn what_a_committed_reader_cannot_see_must_not_be_delivered() {
    for (holds, flaw) in
        [(Holds::Aborted, Flaw::Aborted), (Holds::Unstable, Flaw::Aborted), (Holds::Marker, Flaw::Invented)]
    {
        let mut log = plain_log(0..3);
        log.offsets.insert(1, holds);
        let fetched = || Run::consumer("earliest", log.clone(), None).fetch(0..3);
        fetched().print([0, 2]).wait_at(3).passes();
        fetched().print([0, 1]).fails(flaw, "offset 1");
    }
}

#[test]
fn output_with_no_fetch_behind_it_is_invented() {
    earliest(0..3).print([0]).fails(Flaw::Invented, "had not fetched");
    earliest(0..3).read(0..3).print([3]).fails(Flaw::Invented, "no record there");
    earliest(0..3)
        .tell(Event::Printed { client: 0, line: Line::Record { partition: 9, offset: 0 } })
        .fails(Flaw::Invented, "orders/9");
}

#[test]
fn a_commit_in_range_is_where_delivery_begins() {
    let committed = || Run::consumer("latest", plain_log(0..5), Some(2));
    committed().read(2..5).wait_at(5).passes();
    committed().fetch(2..5).print([1]).fails(Flaw::Repeated, "below the committed offset 2");
    committed().wait_at(5).fails(Flaw::Skipped, "the next record is 2");
}

#[test]
fn ignoring_the_commit_means_that_the_fault_never_fired() {
    let run = Run::new("")
        .log(plain_log(5..7))
        .tell(Event::Committed { partition: 0, offset: 2 })
        .tell(Event::Started { client: 0 });
    run.read(5..7).wait_at(7).fails(Flaw::NeverFired, "committed offsets");
}

#[test]
fn latest_resumes_at_the_end_with_or_without_a_failed_fetch() {
    let behind = || Run::consumer("latest", plain_log(5..10), Some(2));
    behind().out_of_range(2).wait_at(10).log(plain_log(5..12)).read(10..12).wait_at(12).passes();
    behind().wait_at(10).log(plain_log(5..12)).fetch(10..12).print([11]).wait_at(12).fails(Flaw::Skipped, "offset 10");
    behind().out_of_range(2).read(5..10).fails(Flaw::WrongReset, "resumes at the end, 10");
}

#[test]
fn none_must_report_and_then_owes_nothing() {
    let (error, behind) =
        (Event::Printed { client: 0, line: Line::OutOfRange }, || Run::consumer("none", plain_log(5..10), Some(2)));
    let mut reported = behind().out_of_range(2).tell(error.clone());
    assert_eq!(reported.judge.exited(false, "with status 1"), Ok(()));
    (0..5000).fold(reported, |run, _| run.out_of_range(2)).passes();
    behind().out_of_range(2).fails(Flaw::Stalled, "never reported");
    behind().out_of_range(2).read(5..10).fails(Flaw::WrongReset, "must report");
    Run::consumer("none", plain_log(0..5), Some(2)).tell(error).fails(Flaw::Stalled, "the next record is 2");
}

#[test]
fn reporting_out_of_range_under_earliest_excuses_nothing() {
    let run = || {
        Run::consumer("earliest", plain_log(5..7), Some(2))
            .out_of_range(2)
            .tell(Event::Printed { client: 0, line: Line::OutOfRange })
    };
    run().read(5..7).wait_at(7).passes();
    assert_eq!(run().judge.exited(true, "with status 0").unwrap_err().flaw, Flaw::Exited);
}

#[test]
fn after_an_unclean_election_only_a_client_that_was_told_must_go_back() {
    let cut = || earliest(0..6).read(0..6).wait_at(6).tell(Event::Lost { partition: 0, from: 3 }).log(plain_log(0..3));
    let regrown = || cut().log(plain_log(0..8));
    let told = || regrown().ask("OffsetForLeaderEpoch", Some(3), None);
    regrown().read(6..8).wait_at(8).passes();
    told().read(3..8).wait_at(8).passes();
    told().read(6..8).wait_at(8).fails(Flaw::Skipped, "offset 3");
    let reset = || cut().out_of_range(6).read(0..3).wait_at(3).log(plain_log(0..5));
    reset().read(3..5).wait_at(5).passes();
    reset().fetch(3..5).print([4]).wait_at(5).fails(Flaw::Skipped, "offset 3");
}

#[test]
fn lost_records_may_still_be_on_their_way_to_the_output() {
    let cut = earliest(0..4).fetch(0..4).tell(Event::Lost { partition: 0, from: 2 }).log(plain_log(0..2));
    cut.print(0..4).wait_at(2).log(plain_log(0..3)).read(2..3).wait_at(3).passes();
}

#[test]
fn a_consumer_may_give_up_only_after_a_corrupt_reply() {
    let exit_after = |is_corrupted| {
        let fetch = Request { api: "Fetch", offset: Some(0), next_offset: Some(3), is_corrupted, ..Request::default() };
        earliest(0..3).request(fetch).judge.exited(false, "crashed")
    };
    assert_eq!(exit_after(true), Ok(()));
    assert_eq!(exit_after(false).unwrap_err().flaw, Flaw::Exited);
}
