//! Links the binary at a fixed address on Linux.
//!
//! A position-independent executable has the loader patch every pointer in its tables at each start. That copies about
//! half of an idle broker's private memory. The heap, the stacks and the libraries are still placed at random.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = |name: &str| env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default();
    // A static build has start-up files of its own, which must stay position-independent.
    if target("OS") == "linux" && target("ENV") == "gnu" && !target("FEATURE").contains("crt-static") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
