//! `--explore`: a crash at every protocol step of the clean run, then seeded pairs of faults.

use futures_util::{Stream, StreamExt, stream};
use lowmark_lab::At;

use super::faults::{FAULTS, Fault, Step};
use super::{Check, Kind, Trial, TrialReport, Verdict};

/// Requests that recur while nothing happens. Their later turns are no new steps.
const IDLE_APIS: [&str; 6] =
    ["ApiVersions", "Metadata", "Fetch", "Heartbeat", "ConsumerGroupHeartbeat", "FindCoordinator"];
const IDLE_STEPS: usize = 2;
/// Of any other API. Beyond this many, a service repeats itself.
const MAX_STEPS: usize = 8;
/// A failure that none of this many reruns shows again is not shrunk.
const CONFIRMATIONS: usize = 2;

#[derive(Clone, Copy, Debug)]
pub struct Exploration {
    pub seed: u64,
    pub pairs: usize,
}

impl Exploration {
    /// The rounds of inputs that a pair takes.
    pub const ROUNDS: usize = 4;
}

impl Check {
    fn crashes(&self) -> Vec<Fault> {
        let mut crashes = Vec::new();
        for (&api, &count) in &self.oracle.habits.calls {
            // A crash is staged on one start and one round. Requests that come with every round are shared out.
            let steps = match count {
                _ if IDLE_APIS.contains(&api) => count.min(IDLE_STEPS),
                _ if count < self.rounds => count,
                _ => count.div_ceil(self.rounds).min(MAX_STEPS),
            };
            for nth in 1..=steps as u64 {
                crashes.extend(
                    [At::BeforeRead, At::AfterRead].map(|at| Fault::crash_at(Step { api: api.into(), nth, at })),
                );
            }
        }
        crashes
    }

    /// The trials of an exploration. The same seed draws the same pairs for the same service.
    pub fn exploring_trials(&self, exploration: Exploration) -> Vec<Trial> {
        let mut trials: Vec<_> = self.crashes().into_iter().map(|fault| Trial(vec![fault])).collect();
        let can_be_met = |fault: &&Fault| fault.needs.iter().all(|need| need.obstacle(&self.oracle).is_none());
        let faults: Vec<_> = FAULTS.iter().filter(can_be_met).collect();
        let mut pairs: Vec<_> =
            faults.iter().flat_map(|&first| faults.iter().map(move |&second| (first, second))).collect();
        pairs.retain(|(first, second)| first.name != second.name && !first.must_be_last);
        fastrand::Rng::with_seed(exploration.seed).shuffle(&mut pairs);
        let drawn = pairs.into_iter().take(exploration.pairs);
        trials.extend(drawn.map(|(first, second)| Trial(vec![first.clone(), second.clone()])));
        trials
    }

    /// As [`Self::run_all`], but a failure is confirmed, and then shrunk to the fewest faults that show it.
    pub fn explore<'a>(&'a self, trials: &'a [Trial]) -> impl Stream<Item = TrialReport> + 'a {
        stream::iter(trials).map(|trial| self.play_and_shrink(trial)).buffer_unordered(self.options.jobs)
    }

    async fn fails_with(&self, trial: &Trial, kind: Kind) -> Option<TrialReport> {
        Some(self.play(trial).await).filter(|report| report.finding().is_some_and(|finding| finding.kind == kind))
    }

    async fn is_confirmed(&self, trial: &Trial, kind: Kind) -> bool {
        for _ in 0..CONFIRMATIONS {
            if self.fails_with(trial, kind).await.is_some() {
                return true;
            }
        }
        false
    }

    async fn play_and_shrink(&self, trial: &Trial) -> TrialReport {
        let mut report = self.play(trial).await;
        let Verdict::Fail(finding) = &mut report.verdict else { return report };
        if !self.is_confirmed(trial, finding.kind).await {
            finding.reason += &format!(", in one run of {}", CONFIRMATIONS + 1);
            return report;
        }
        if let [first, second] = &trial.0[..] {
            for fault in [first, second] {
                if let Some(mut smaller) = self.fails_with(&Trial(vec![fault.clone()]), finding.kind).await {
                    smaller.timeline.insert(0, format!("shrunk from {}", report.trial));
                    return smaller;
                }
            }
        }
        report
    }
}
