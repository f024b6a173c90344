//! Seeded choices. Only draws of a fixed width are used, so a seed means the same on every machine.

use std::ops::RangeInclusive;

use fastrand::Rng;
use serde_json::{Value, json};

pub(super) struct Random(Rng);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(Rng::with_seed(seed))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.u32(..bound as u32) as usize
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn offset(&mut self, range: RangeInclusive<i64>) -> i64 {
        self.0.i64(range)
    }

    /// Draws a fault that any API can meet. A client should retry after each of `errors`.
    pub fn request_fault(&mut self, api: &str, errors: &[&str]) -> Value {
        let action = self.pick(&["error", "delay", "throttle", "disconnect", "lose_reply"]);
        let mut step = json!({ "do": "fault", "api": api, "action": action });
        match action {
            "error" => step["error"] = json!(self.pick(errors)),
            "delay" | "throttle" => step["ms"] = json!(1 + self.below(300)),
            _ => {}
        }
        step
    }
}
