//! Starts the recording, and switches its stacks.

use std::ffi::CStr;
use std::ptr;
use std::sync::Once;

use crate::ffi;

/// Runs inside the allocator, so it must not allocate.
#[inline]
pub fn ensure_started() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        // SAFETY: both may be null. A failure means that recording is on already, or that the program goes on without.
        unsafe {
            if ffi::heaptide_start(ptr::null(), ptr::null_mut()) == 0 {
                ffi::ht_sized_begin();
            }
        }
        if environment_turns_stacks_off() {
            ffi::heaptide_set_stacks(false);
        }
    });
}

// std::env would allocate.
fn environment_turns_stacks_off() -> bool {
    // SAFETY: getenv gives null or a string, and whoever changes the environment must ensure that nobody reads it.
    let value = unsafe {
        let text = ffi::getenv(c"HEAPTIDE_STACKS".as_ptr());
        if text.is_null() { c"" } else { CStr::from_ptr(text) }
    };
    ["0", "false", "no", "off"].iter().any(|word| value.to_bytes().eq_ignore_ascii_case(word.as_bytes()))
}

/// Switches stacks on or off for the blocks that are allocated from now on.
///
/// While they are off, blocks are still counted, under the one stack `[stacks off]`.
pub fn set_stacks(enabled: bool) {
    ensure_started();
    ffi::heaptide_set_stacks(enabled);
}

/// Whether stacks are on, as [`set_stacks`] or `HEAPTIDE_STACKS` left them.
pub fn stacks_enabled() -> bool {
    ensure_started();
    ffi::heaptide_stacks_enabled()
}
