use super::*;

impl Run {
    fn producer() -> Self {
        Self::new("role = 'produce'\ncount = 3").log(Snapshot::default()).tell(Event::Started { client: 0 })
    }

    /// The log holds `values`, each in a batch of its own.
    fn stored(self, values: &[i64], is_idempotent: bool) -> Self {
        let mut log = plain_log(0..values.len() as i64);
        let record = |(offset, &value)| StoredRecord { offset, batch_base: offset, value: Some(value), is_idempotent };
        log.records = (0..).zip(values).map(record).collect();
        self.log(log)
    }

    fn answered(self, offsets: Range<i64>) -> Self {
        offsets.fold(self, |run, offset| run.ask("Produce", Some(offset), None))
    }

    fn reply_lost(self) -> Self {
        self.request(Request { api: "Produce", offset: Some(0), is_unanswered: true, ..Request::default() })
    }

    fn claim(self, values: impl IntoIterator<Item = i64>) -> Self {
        values
            .into_iter()
            .fold(self, |run, value| run.tell(Event::Printed { client: 0, line: Line::Acknowledged(value) }))
    }
}

#[test]
fn acknowledgements_may_be_printed_in_any_order_but_once() {
    let sent = || Run::producer().stored(&[0, 1, 2], true).answered(0..3);
    sent().claim([2, 0, 1]).passes();
    sent().claim([0, 0]).fails(Flaw::Repeated, "printed value 0 twice");
    sent().claim([0, 1]).fails(Flaw::Stalled, "value 2 is in the log, but was never printed");
}

#[test]
fn a_claim_needs_a_reply() {
    Run::producer().claim([0]).fails(Flaw::Unacknowledged, "missing from the log");
    let lost = || Run::producer().stored(&[0, 1, 2], true).reply_lost();
    lost().claim([0]).fails(Flaw::Unacknowledged, "no reply");
    lost().answered(0..3).claim(0..3).passes();
}

#[test]
fn only_a_failed_request_without_idempotence_excuses_disorder() {
    for (values, flaw) in [(&[0, 0, 1, 2][..], Flaw::Repeated), (&[1, 0, 2], Flaw::OutOfOrder)] {
        let sent = |is_idempotent| Run::producer().stored(values, is_idempotent);
        sent(false).reply_lost().answered(0..4).claim(0..3).passes();
        sent(false).answered(0..4).claim(0..3).fails(flaw, "value 0");
        sent(true).reply_lost().answered(0..4).claim(0..3).fails(flaw, "value 0");
    }
}

#[test]
fn a_deleted_value_still_counts_as_stored() {
    Run::producer().stored(&[0, 1, 2], true).log(plain_log(3..3)).answered(0..3).claim(0..3).passes();
}

#[test]
fn values_must_be_all_there_and_no_others() {
    Run::producer().stored(&[0, 2], true).answered(0..2).claim([0, 2]).fails(Flaw::Skipped, "value 1");
    Run::producer().stored(&[3], true).fails(Flaw::Invented, "from 0 to 2");
}

#[test]
fn a_crash_after_the_last_value_fails() {
    let mut judge = Run::producer().stored(&[0, 1, 2], true).answered(0..3).claim(0..3).judge;
    assert_eq!(judge.exited(true, "with status 0"), Ok(()));
    assert_eq!(judge.exited(false, "crashed").unwrap_err().flaw, Flaw::Exited);
}

/// Values 0 to 2 have been written `attempts.len()` times, and each attempt is now in that state.
fn attempts(run: Run, attempts: &[Holds]) -> Run {
    let mut log = plain_log(0..3 * attempts.len() as i64);
    for (&offset, holds) in &mut log.offsets {
        *holds = attempts[offset as usize / 3];
        log.records.push(StoredRecord { offset, batch_base: offset, value: Some(offset % 3), is_idempotent: true });
    }
    run.log(log)
}

#[test]
fn a_transaction_is_acknowledged_by_its_commit_and_may_be_repeated_after_an_abort() {
    let end = |run: Run, commits| run.request(Request { api: "EndTxn", commits, ..Request::default() });
    let started =
        || Run::new("role = 'transact'\ncount = 3").log(Snapshot::default()).tell(Event::Started { client: 0 });
    let written = || attempts(started(), &[Holds::Unstable]).answered(0..3);
    written().claim([0]).fails(Flaw::Unacknowledged, "its commit");
    written().fails(Flaw::Stalled, "value 0 is not committed");
    end(written(), false).claim([0]).fails(Flaw::Unacknowledged, "its commit");
    let repeated = attempts(end(written(), false), &[Holds::Aborted, Holds::Readable]).answered(3..6);
    end(repeated, true).claim(0..3).passes();
    attempts(end(written(), true), &[Holds::Readable, Holds::Readable])
        .fails(Flaw::Repeated, "value 0 is stored twice");
}
