//! Fits the process to glibc, for a quick start and a small size.

/// glibc reserves 64 MiB of address space for each thread that allocates, which under a memory cap leaves none for
/// requests. It also returns every freed buffer of a MiB to the kernel, so each large reply would fault its pages in anew.
pub fn tune_allocator() {
    for (parameter, value) in
        [(libc::M_ARENA_MAX, 4), (libc::M_MMAP_THRESHOLD, 4 << 20), (libc::M_TRIM_THRESHOLD, 16 << 20)]
    {
        // SAFETY: it only sets a parameter, and no other thread runs yet.
        unsafe { libc::mallopt(parameter, value) };
    }
}

// Loading libgcc_s and libm would take an eighth of the start. The unwinder is all that is needed of the first.
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

/// Tokio's scheduler calls this, and an optimised build needs nothing else of libm.
#[unsafe(no_mangle)]
extern "C" fn pow(base: f64, exponent: f64) -> f64 {
    libm::pow(base, exponent)
}

/// The calls of `pow` appear only after link-time optimisation, which would have dropped it.
#[used]
static KEEP_POW: extern "C" fn(f64, f64) -> f64 = pow;
