//! The part of `heaptide.h` that the crate uses, and `api/sized.h`. A struct may stop short of C's, since it carries
//! its size.

use std::ffi::{c_char, c_uint, c_void};

pub const LEVEL_SAMPLE: c_uint = 1;

#[repr(C)]
#[derive(Default)]
pub struct Stats {
    pub struct_size: usize,
    pub level: c_uint,
    pub live: crate::Amount,
    pub peak: crate::Amount,
    pub total: crate::Amount,
    pub untracked: crate::Amount,
    pub sampled: crate::Amount,
    pub tracked: crate::Amount,
    pub pool: crate::Amount,
    pub overhead_bytes: u64,
}

#[repr(C)]
pub struct Stack {
    pub id: u32,
    pub live: crate::Amount,
}

#[repr(C)]
pub struct Frame {
    pub struct_size: usize,
    pub kind: c_uint,
    pub line: u32,
    pub function: *const c_char,
    pub file: *const c_char,
    pub module: *const c_char,
    pub build_id: *const c_char,
    pub offset: u64,
    pub address: *mut c_void,
}

pub type FrameVisitor = unsafe extern "C" fn(frame: *const Frame, context: *mut c_void) -> bool;
pub type AllocatingCall = unsafe extern "C" fn(context: *mut c_void) -> *mut u8;

unsafe extern "C" {
    pub fn heaptide_start(options: *const c_void, error: *mut c_void) -> c_uint;
    pub safe fn heaptide_set_stacks(enabled: bool);
    pub safe fn heaptide_stacks_enabled() -> bool;
    pub fn heaptide_set_tag(key: *const c_char, value: *const c_char) -> bool;
    pub safe fn heaptide_save_tags() -> u32;
    pub safe fn heaptide_restore_tags(tags: u32);
    pub fn heaptide_stats(stats: *mut Stats, error: *mut c_void) -> c_uint;
    pub fn heaptide_top_stacks(stacks: *mut Stack, capacity: usize, item_size: usize) -> usize;
    pub fn heaptide_stack_frames(stack: u32, native_names: bool, visit: FrameVisitor, context: *mut c_void) -> bool;

    pub fn ht_sized_begin();
    pub fn ht_sized_alloc(call: AllocatingCall, context: *mut c_void, size: usize) -> *mut u8;
    pub fn ht_sized_realloc(
        call: AllocatingCall,
        context: *mut c_void,
        old: *const u8,
        old_size: usize,
        size: usize,
    ) -> *mut u8;
    pub fn ht_sized_free(address: *const u8, size: usize);

    pub fn getenv(name: *const c_char) -> *const c_char;
}

/// A closure as C takes it. The pair may be used for as long as the closure stays where it is.
#[inline]
pub fn allocating_call<F: FnMut() -> *mut u8>(closure: &mut F) -> (AllocatingCall, *mut c_void) {
    unsafe extern "C" fn call<F: FnMut() -> *mut u8>(context: *mut c_void) -> *mut u8 {
        // SAFETY: the context is the closure that this function was paired with.
        unsafe { (*context.cast::<F>())() }
    }
    (call::<F>, std::ptr::from_mut(closure).cast())
}
