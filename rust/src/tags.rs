//! Tags, which mark what a piece of work allocates and spends.

use std::marker::PhantomData;

use crate::ffi;

/// While this lives, its thread has the tag. Dropping it puts back the tags that the thread had before.
#[derive(Debug)]
#[must_use = "the tag ends when this is dropped"]
pub struct Tag {
    before: u32,
    // A tag is its thread's, so this must not be held across an await that may move to another.
    thread_bound: PhantomData<*const ()>,
}

/// Marks all that the calling thread allocates and spends until the result is dropped.
///
/// A value is cut at 200 bytes or at a NUL, and those after a key's first 500 are all `[other]`.
///
/// ```
/// let _tag = heaptide::tag("route", "/orders");
/// ```
///
/// # Panics
///
/// Unless the key has 1 to 32 letters, digits, `_`, `.` or `-`, and is among the process's first 16.
pub fn tag(key: &str, value: &str) -> Tag {
    let before = ffi::heaptide_save_tags();
    let [c_key, c_value] = [key, value].map(terminated);
    // SAFETY: both end in a NUL, and are not kept.
    let is_set =
        !key.contains('\0') && unsafe { ffi::heaptide_set_tag(c_key.as_ptr().cast(), c_value.as_ptr().cast()) };
    assert!(is_set, "{key:?} cannot be a tag's key: it needs 1 to 32 letters, digits, _, . or -, and there may be 16");
    Tag { before, thread_bound: PhantomData }
}

/// More of the text than C will keep, on the stack so that setting a tag allocates nothing.
fn terminated(text: &str) -> [u8; 256] {
    let mut bytes = [0; 256];
    let length = text.len().min(bytes.len() - 1);
    bytes[..length].copy_from_slice(&text.as_bytes()[..length]);
    bytes
}

impl Drop for Tag {
    fn drop(&mut self) {
        ffi::heaptide_restore_tags(self.before);
    }
}
