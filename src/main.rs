//! The `lowmark` command: a thin shell over the library.

mod cli;

/// glibc reserves 64 MiB of address space for each thread that allocates, which under a memory cap leaves none for
/// requests. It also returns every freed buffer of a MiB to the kernel, so each large reply would fault its pages in anew.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn tune_allocator() {
    for (parameter, value) in
        [(libc::M_ARENA_MAX, 4), (libc::M_MMAP_THRESHOLD, 4 << 20), (libc::M_TRIM_THRESHOLD, 16 << 20)]
    {
        // SAFETY: it only sets a parameter, and no other thread runs yet.
        unsafe { libc::mallopt(parameter, value) };
    }
}

fn main() -> std::process::ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    tune_allocator();
    cli::main()
}
