//! The `lowmark` command: a thin shell over the library.

mod cli;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod glibc;

fn main() -> std::process::ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    glibc::tune_allocator();
    cli::main()
}
