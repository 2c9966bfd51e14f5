//! The allocator.

use std::alloc::{GlobalAlloc, Layout};

use crate::ffi;
use crate::recording::ensure_started;

/// Counts every block of the allocator `A`, at its requested size.
///
/// What `A` itself takes from `malloc` or `mmap` to serve a request is not counted again.
#[derive(Debug, Default)]
pub struct Accounting<A> {
    inner: A,
}

impl<A> Accounting<A> {
    /// Wraps `inner`, which goes on serving every request.
    pub const fn new(inner: A) -> Self {
        Self { inner }
    }

    /// The wrapped allocator.
    pub const fn inner(&self) -> &A {
        &self.inner
    }
}

#[inline]
fn counted(size: usize, mut allocate: impl FnMut() -> *mut u8) -> *mut u8 {
    ensure_started();
    let (call, context) = ffi::allocating_call(&mut allocate);
    // SAFETY: the closure outlives the call.
    unsafe { ffi::ht_sized_alloc(call, context, size) }
}

/// Runs `work` without counting what it allocates, by passing it off as a request that fails.
pub(crate) fn uncounted<T: Default>(mut work: impl FnMut() -> T) -> T {
    let mut result = T::default();
    counted(0, || {
        result = work();
        std::ptr::null_mut()
    });
    result
}

// SAFETY: each request goes to `A` once and unchanged, and its answer comes back unchanged.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Accounting<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: our caller's promises are those that `A` needs.
        counted(layout.size(), move || unsafe { self.inner.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        counted(layout.size(), move || unsafe { self.inner.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: as in `alloc`.
        let mut reallocate = move || unsafe { self.inner.realloc(block, layout, new_size) };
        let (call, context) = ffi::allocating_call(&mut reallocate);
        // SAFETY: the closure outlives the call.
        unsafe { ffi::ht_sized_realloc(call, context, block, layout.size(), new_size) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as in `alloc`. The count comes first, since another thread may get the address once it is free.
        unsafe {
            ffi::ht_sized_free(block, layout.size());
            self.inner.dealloc(block, layout);
        }
    }
}
