use super::*;

fn repeat(times: usize, pause_ms: i64, turn: impl Fn(Run) -> Run) -> Run {
    let run = Run::consumer("earliest", plain_log(5..7), Some(2));
    (0..times).fold(run, |run, _| turn(Run { now_ms: run.now_ms + pause_ms, ..run }))
}

#[test]
fn fetching_the_same_records_again_and_again_is_a_stall_at_any_pace() {
    for pause_ms in [0, 500] {
        let failure = repeat(140, pause_ms, |run| run.fetch(5..6)).failure.unwrap();
        assert_eq!(failure.to_string(), "stalled: fetched orders/0 at offset 5, 50 times; the next record is 5");
    }
}

#[test]
fn retrying_without_a_pause_is_a_hot_loop_even_between_other_requests() {
    let turn = |run: Run| run.out_of_range(2).ask("ListOffsets", Some(5), None);
    repeat(1000, 3, turn).fails(Flaw::HotLoop, "Fetch for orders/0 at offset 2, answered OFFSET_OUT_OF_RANGE");
}

#[test]
fn a_short_burst_or_a_backoff_is_not_a_hot_loop() {
    for (times, pause_ms) in [(500, 1), (1000, 20)] {
        repeat(times, pause_ms, |run| run.out_of_range(2)).read(5..7).wait_at(7).passes();
    }
}

#[test]
fn validating_a_position_for_ever_is_a_stall_unless_each_time_has_a_cause() {
    let validate = |run: Run| run.ask("OffsetForLeaderEpoch", Some(7), None);
    repeat(20, 100, validate).fails(Flaw::Stalled, "OffsetForLeaderEpoch for orders/0, 10 times");
    repeat(20, 100, |run| validate(run.tell(Event::Stepped))).read(5..7).wait_at(7).passes();
}

#[test]
fn a_slow_loop_is_named_in_the_stall() {
    repeat(30, 500, |run| run.out_of_range(2)).fails(Flaw::Stalled, "OFFSET_OUT_OF_RANGE, 29 times");
}

#[test]
fn empty_fetches_are_a_hot_loop_only_if_they_never_wait() {
    let idle = |waits: bool| {
        let caught_up = repeat(1, 0, |run| run.read(5..7));
        let caught_up = if waits { caught_up.wait_at(7) } else { caught_up };
        (0..3000).fold(caught_up, |run, _| Run { now_ms: run.now_ms + 1, ..run }.fetch(7..7))
    };
    idle(true).passes();
    idle(false).fails(Flaw::HotLoop, "at offset 7");
}
