//! Keeps the fuzz targets compiling and their seeds sound, without a fuzzer: each check gets its seeds, whole and damaged.

#[path = "../fuzz/src/checks/mod.rs"]
mod checks;

const DAMAGED_INPUTS: u64 = 300;

fn exercise(seeds: &[Vec<u8>], check: fn(&[u8])) {
    seeds.iter().for_each(|seed| check(seed));
    for seed in 0..DAMAGED_INPUTS {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut input = random.choice(seeds).expect("a target has seeds").clone();
        for _ in 0..random.u8(1..4) {
            let at = random.usize(..input.len());
            input[at] = random.u8(..);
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

targets!(batch jaas payload properties records recovery request rules samples scenario schema schemas_records);
