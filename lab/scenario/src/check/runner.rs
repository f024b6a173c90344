//! A whole check: the clean runs, then trials side by side.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use futures_util::{Stream, StreamExt, TryFutureExt, future, stream};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::clean::{CleanRun, Pacing};
use super::inputs::round_size;
use super::oracle::Oracle;
use super::process::Folder;
use super::{CheckError, Options, Trial, TrialReport, Verdict};

/// What every run of a check shares. Dropping it removes the check's folder.
pub struct Check {
    pub(super) options: Options,
    pub(super) oracle: Oracle,
    /// The rounds of inputs in every run.
    pub(super) rounds: usize,
    pub(super) round_size: usize,
    pub(super) began_ms: i64,
    /// Only a few services start at once.
    pub(super) starting: Arc<Semaphore>,
    rerun_notes: Mutex<Vec<String>>,
    pub(super) folder: Folder,
}

impl Check {
    /// Makes the clean runs, for trials of up to `rounds` rounds. An error says why they did not work.
    pub async fn prepare(options: Options, rounds: usize) -> Result<Self, CheckError> {
        let mut check = Self {
            round_size: round_size(&options.inputs)?,
            options,
            oracle: Oracle::default(),
            rounds,
            began_ms: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64,
            starting: Arc::new(Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from) + 1)),
            rerun_notes: Mutex::default(),
            folder: Folder::new().map_err(|error| CheckError(format!("cannot make a temporary folder: {error}")))?,
        };
        // The brokers' folders go with ours, however the check ends.
        let _ = tempfile::env::override_temp_dir(check.folder.path());
        check.oracle = check.run_clean().map_err(|error| CheckError(format!("the clean run failed: {error}"))).await?;
        if !check.options.inputs.iter().any(|topic| topic.samples.have_tokens()) {
            let note = "The samples hold no {{id}}. With one, check can name each input that is lost or doubled.";
            check.oracle.notes.insert(0, note.into());
        }
        Ok(check)
    }

    async fn run_clean(&self) -> Result<Oracle, CheckError> {
        let (first, second) = (CleanRun::play(self, Pacing::AtOnce), CleanRun::play(self, Pacing::RoundByRound));
        let (first, second) = match self.options.jobs {
            1 => (first.await?, second.await?),
            _ => future::try_join(first, second).await?,
        };
        Oracle::new(&self.options, first, second)
    }

    /// What the runs so far have shown that is worth knowing, and is no failure.
    pub fn notes(&self) -> Vec<String> {
        [&self.oracle.notes[..], &self.rerun_notes.lock()].concat()
    }

    /// A silence may be a rare hang of a client library, or the machine's fault. So it counts only if it comes again.
    pub(super) async fn play(&self, trial: &Trial) -> TrialReport {
        let first = trial.play(self, &self.oracle).await;
        let is_silence = first.finding().is_some_and(|finding| finding.is_silence);
        if !is_silence && !matches!(first.verdict, Verdict::Error(_)) {
            return first;
        }
        let second = trial.play(self, &self.oracle).await;
        if matches!(second.verdict, Verdict::Pass | Verdict::Skip(_)) {
            let (trial, reason) = (&first.trial, first.verdict.reason().lines().next().unwrap_or_default());
            self.rerun_notes.lock().push(format!("{trial} was run twice, and only the first time {reason}."));
        }
        TrialReport { duration: first.duration + second.duration, ..second }
    }

    /// Yields the reports as the trials end. Dropping the stream kills their services.
    pub fn run_all<'a>(&'a self, trials: &'a [Trial]) -> impl Stream<Item = TrialReport> + 'a {
        stream::iter(trials).map(|trial| self.play(trial)).buffer_unordered(self.options.jobs)
    }
}
