//! Runs the fuzz targets' checks without a fuzzer: each gets its seeds, whole and damaged.
//!
//! `LOWMARK_FUZZ_INPUTS` sets how many damaged inputs each gets.

#[path = "../fuzz/src/checks/mod.rs"]
mod checks;

use fastrand::Rng;

const DEFAULT_INPUTS: u64 = 300;
const LONGEST_SPLICE_BYTES: usize = 16;

fn damage(input: &mut Vec<u8>, donor: &[u8], random: &mut Rng) {
    if input.is_empty() {
        return;
    }
    let at = random.usize(..input.len());
    let mut span = |from: usize, length: usize| from..length.min(from + random.usize(1..=LONGEST_SPLICE_BYTES));
    let (own, donated) = (span(at, input.len()), span(at % donor.len(), donor.len()));
    match random.u8(..8) {
        0 => input.truncate(at),
        1 => drop(input.drain(own)),
        2 => drop(input.splice(at..at, donor[donated].iter().copied())),
        3 => input[at] = donor[random.usize(..donor.len())],
        4 => input[at] ^= 1 << random.u8(..8),
        _ => input[at] = random.u8(..),
    }
}

fn exercise(seeds: &[Vec<u8>], check: fn(&[u8])) {
    seeds.iter().for_each(|seed| check(seed));
    let inputs = std::env::var("LOWMARK_FUZZ_INPUTS").map_or(DEFAULT_INPUTS, |text| text.parse().expect("a number"));
    for seed in 0..inputs {
        let mut random = Rng::with_seed(seed);
        let mut input = random.choice(seeds).expect("a target has seeds").clone();
        for _ in 0..random.u8(1..4) {
            let donor = random.choice(seeds).expect("a target has seeds");
            damage(&mut input, donor, &mut random);
        }
        assert!(std::panic::catch_unwind(|| check(&input)).is_ok(), "seed {seed}: {}", input.escape_ascii());
    }
}

macro_rules! targets {
    ($($target:ident)*) => {
        mod holds_for_seeds_and_damaged_seeds {
            $(#[test]
            fn $target() {
                super::exercise(&super::checks::$target::seeds(), super::checks::$target::check);
            })*
        }
    };
}

targets!(
    adapter batch coordinator_records jaas keys login payload properties records recovery request rules samples scenario
    schema schemas_records
);
