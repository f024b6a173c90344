//! Turns each module of [`checks`] into a libFuzzer target.

pub mod checks;
mod memory;

use std::fs;
use std::path::Path;

/// The fuzz target for the module of this name in [`checks`].
#[macro_export]
macro_rules! target {
    ($name:ident) => {
        libfuzzer_sys::fuzz_target!(
            init: $crate::prepare(stringify!($name), &$crate::checks::$name::seeds()),
            |input: &[u8]| $crate::checks::$name::check(input)
        );
    };
}

/// Puts the seeds where `cargo fuzz` looks for the corpus, which libFuzzer reads only after this has run.
pub fn prepare(target: &str, seeds: &[Vec<u8>]) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&corpus).expect("the corpus folder can be made");
    for (index, seed) in seeds.iter().enumerate() {
        fs::write(corpus.join(format!("seed-{index}")), seed).expect("the corpus folder is writable");
    }
}
