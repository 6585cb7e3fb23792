//! What the system lets this process use.

/// The present limit, or `u64::MAX`.
pub(super) fn resource_limit(resource: libc::__rlimit_resource_t) -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` is writable.
    unsafe { libc::getrlimit(resource, &mut limit) };
    limit.rlim_cur
}

/// The size beyond which writing to a file ends the process.
pub fn file_size_limit() -> u64 {
    resource_limit(libc::RLIMIT_FSIZE)
}

/// Whether `malloc` can fail for a small request.
pub fn is_memory_limited() -> bool {
    [libc::RLIMIT_AS, libc::RLIMIT_DATA].into_iter().any(|resource| resource_limit(resource) != libc::RLIM_INFINITY)
}

/// How many cores this thread may run on. Unlike Rust's own count, this opens no file that a program could notice.
pub fn core_count() -> usize {
    // SAFETY: zeros are an empty set, which is writable and of this size.
    unsafe {
        let mut cores = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of::<libc::cpu_set_t>(), &mut cores);
        libc::CPU_COUNT(&cores).max(1) as usize
    }
}
