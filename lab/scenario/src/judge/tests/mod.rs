//! Runs told as events, with no broker and no client.

mod consumers;
mod groups;
mod loops;
mod producers;

use std::ops::Range;

use kafka_protocol::ResponseError;

use super::{Event, Failure, Flaw, Holds, Judge, Line, Request, Snapshot, StoredRecord};
use crate::Scenario;

/// Every record is a batch of its own, of this size.
const BATCH_BYTES: usize = 100;

/// Keeps the first failure.
struct Run {
    judge: Judge,
    failure: Option<Failure>,
    now_ms: i64,
    calls: u64,
}

fn plain_log(offsets: Range<i64>) -> Snapshot {
    Snapshot {
        start: offsets.start,
        last_stable: offsets.end,
        end: offsets.end,
        offsets: offsets.map(|offset| (offset, Holds::Readable)).collect(),
        records: Vec::new(),
    }
}

impl Run {
    fn new(header: &str) -> Self {
        let text = format!("{header}\nsteps = [{{ do = 'commit', offset = 0 }}, {{ do = 'start' }}]");
        Self {
            judge: Judge::new(&Scenario::parse("test", text.as_bytes()).unwrap()),
            failure: None,
            now_ms: 0,
            calls: 0,
        }
    }

    /// A consumer that has started, and has asked for its group's offsets.
    fn consumer(reset: &str, log: Snapshot, committed: Option<i64>) -> Self {
        let run = Self::new(&format!("reset = '{reset}'")).log(log);
        let run = committed.into_iter().fold(run, |run, offset| run.tell(Event::Committed { partition: 0, offset }));
        run.tell(Event::Started { client: 0 }).ask("OffsetFetch", None, None)
    }

    fn tell(mut self, event: Event) -> Self {
        if self.failure.is_none() {
            self.failure = self.judge.observe(&event).err();
        }
        self
    }

    fn log(self, log: Snapshot) -> Self {
        self.tell(Event::Log { partition: 0, log })
    }

    fn request(mut self, request: Request) -> Self {
        self.calls += 1;
        let (call, time_ms) = (self.calls, self.now_ms);
        self.tell(Event::Request(Request { call, time_ms, partition: Some(0), ..request }))
    }

    fn ask(self, api: &'static str, offset: Option<i64>, error: Option<ResponseError>) -> Self {
        self.request(Request { api, offset, error, ..Request::default() })
    }

    fn fetch(self, offsets: Range<i64>) -> Self {
        let (offset, next_offset) = (Some(offsets.start), Some(offsets.end));
        let bytes = offsets.count() * BATCH_BYTES;
        self.request(Request { api: "Fetch", offset, next_offset, bytes, ..Request::default() })
    }

    fn out_of_range(self, offset: i64) -> Self {
        self.ask("Fetch", Some(offset), Some(ResponseError::OffsetOutOfRange))
    }

    fn print(self, offsets: impl IntoIterator<Item = i64>) -> Self {
        self.member_prints(0, offsets)
    }

    fn member_prints(self, client: usize, offsets: impl IntoIterator<Item = i64>) -> Self {
        let line = |offset| Line::Record { partition: 0, offset };
        offsets.into_iter().fold(self, |run, offset| run.tell(Event::Printed { client, line: line(offset) }))
    }

    fn read(self, offsets: Range<i64>) -> Self {
        self.fetch(offsets.clone()).print(offsets)
    }

    fn wait_at(self, offset: i64) -> Self {
        self.tell(Event::Parked { partition: 0, offset })
    }

    /// As if nothing more happened.
    fn verdict(self) -> Option<Failure> {
        let judge = &self.judge;
        self.failure.or_else(|| if judge.is_at_end() { judge.finished().err() } else { judge.fell_silent() })
    }

    #[track_caller]
    fn passes(self) {
        assert_eq!(self.verdict(), None);
    }

    #[track_caller]
    fn fails(self, flaw: Flaw, detail: &str) {
        let failure = self.verdict().expect("it passed");
        assert!(failure.flaw == flaw && failure.detail.contains(detail), "{failure}");
    }
}

#[test]
fn only_the_agreed_lines_mean_anything() {
    assert_eq!(Line::parse(" 1\t20\r\n"), Some(Line::Record { partition: 1, offset: 20 }));
    assert_eq!(Line::parse("7\n"), Some(Line::Acknowledged(7)));
    assert_eq!(Line::parse("ERROR offset_out_of_range on orders"), Some(Line::OutOfRange));
    for noise in ["", "ERROR timeout", "2026 12 25", "3 brokers", r#"{"level":"INFO"}"#] {
        assert_eq!(Line::parse(noise), None, "{noise:?}");
    }
}
