//! The figures of the whole process.

use std::ptr;

use crate::ffi;

/// Some blocks, and their size together.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    /// The sum of their requested sizes.
    pub bytes: u64,
    /// How many they are.
    pub count: u64,
}

/// What [`stats`] returns. `untracked`, `sampled` and `tracked` add up to `live`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Whether these are estimates, as they are under `heaptide run` at its default level.
    pub estimated: bool,
    /// Allocated and not yet freed.
    pub live: Amount,
    /// What was live at the moment of most live bytes.
    pub peak: Amount,
    /// All that was allocated, freed or not. A reallocation counts as a new block.
    pub total: Amount,
    /// Live blocks that have no stack.
    pub untracked: Amount,
    /// Live blocks that have a stack because they were drawn at random: one for each 64 KiB, on average.
    pub sampled: Amount,
    /// Live blocks that are sure to have a stack: those of 256 KiB or more.
    pub tracked: Amount,
    /// The resident memory of heaptide's own tables.
    pub overhead_bytes: u64,
}

/// The figures so far. It allocates nothing, and takes time in proportion to the number of distinct stacks.
///
/// While other threads allocate, the live figures are not those of one instant.
pub fn stats() -> Stats {
    let mut raw = ffi::Stats { struct_size: size_of::<ffi::Stats>(), ..Default::default() };
    // SAFETY: the struct states its size, which is also why the call cannot fail. The error may be null.
    unsafe { ffi::heaptide_stats(&mut raw, ptr::null_mut()) };
    Stats {
        estimated: raw.level == ffi::LEVEL_SAMPLE,
        live: raw.live,
        peak: raw.peak,
        total: raw.total,
        untracked: raw.untracked,
        sampled: raw.sampled,
        tracked: raw.tracked,
        overhead_bytes: raw.overhead_bytes,
    }
}
