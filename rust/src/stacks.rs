//! The stacks that hold the most, with names.

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_void};
use std::fmt;
use std::path::{Path, PathBuf};

use crate::accounting::uncounted;
use crate::{Amount, ffi};

/// A call stack, and the live blocks that it allocated. It displays as a line for each frame.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stack {
    /// Small blocks are sampled, and scaled up to what they stand for.
    pub live: Amount,
    /// Innermost first, from the allocator's caller on. An inlined call has a frame of its own.
    pub frames: Vec<Frame>,
}

/// One call. It displays as `app::parse (src/parse.rs:12)`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// The demangled name; without symbols, `module+0x1a2b`; or a marker such as `[stacks off]`.
    pub function: String,
    /// Known where the code has debug information.
    pub file: Option<PathBuf>,
    /// Likewise.
    pub line: Option<u32>,
}

impl fmt::Display for Stack {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.frames.iter().try_for_each(|frame| writeln!(out, "{frame}"))
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(out, "{} ({}:{line})", self.function, file.display()),
            _ => out.write_str(&self.function),
        }
    }
}

/// Up to `limit` of the stacks that hold the most live bytes, largest first.
///
/// The first call reads the program's debug information, and keeps it. Neither that nor the result is counted.
pub fn top_stacks(limit: usize) -> Vec<Stack> {
    uncounted(|| heaviest(limit).iter().map(|stack| Stack { live: stack.live, frames: frames_of(stack.id) }).collect())
}

fn heaviest(limit: usize) -> Vec<ffi::Stack> {
    // The limit may be usize::MAX, so room is made only as it proves to be needed.
    let mut capacity = limit.min(1024);
    loop {
        let mut stacks = Vec::with_capacity(capacity);
        // SAFETY: there is room for `capacity` items, and the call returns how many it filled.
        unsafe {
            let filled = ffi::heaptide_top_stacks(stacks.as_mut_ptr(), capacity, size_of::<ffi::Stack>());
            stacks.set_len(filled);
        }
        if stacks.len() < capacity || capacity == limit {
            return stacks;
        }
        capacity = limit.min(capacity * 8);
    }
}

fn frames_of(stack: u32) -> Vec<Frame> {
    unsafe extern "C" fn visit(frame: *const ffi::Frame, frames: *mut c_void) -> bool {
        // SAFETY: the frame is heaptide's and lasts until we return, and the context is the vector below.
        unsafe { push_named(&*frame, &mut *frames.cast()) };
        true
    }

    let mut frames = Vec::<Frame>::new();
    // SAFETY: the vector outlives the call.
    unsafe { ffi::heaptide_stack_frames(stack, false, visit, (&raw mut frames).cast()) };
    if let Some(outermost) = frames.iter().rposition(belongs_to_wrapper) {
        frames.drain(..=outermost);
    }
    frames
}

/// Safety: the frame's strings must be valid.
unsafe fn push_named(raw: &ffi::Frame, frames: &mut Vec<Frame>) {
    let known = frames.len();
    if !raw.address.is_null() {
        // The resolver expects a return address, and steps back by one byte.
        backtrace::resolve(raw.address.wrapping_byte_add(1), |symbol| {
            frames.extend(symbol.name().map(|name| Frame {
                function: format!("{name:#}"),
                file: symbol.filename().map(Path::to_path_buf),
                line: symbol.lineno(),
            }));
        });
    }
    if frames.len() > known {
        return;
    }
    // SAFETY: our caller's promise.
    let [function, file, module] = [raw.function, raw.file, raw.module].map(|string| unsafe { text(string) });
    frames.push(Frame {
        function: if function.is_empty() { format!("{module}+{:#x}", raw.offset) } else { function.into_owned() },
        file: (!file.is_empty()).then(|| file.into_owned().into()),
        line: (raw.line > 0).then_some(raw.line),
    });
}

/// Safety: as for `CStr::from_ptr`.
unsafe fn text<'a>(string: *const c_char) -> Cow<'a, str> {
    // SAFETY: our caller's promise.
    unsafe { CStr::from_ptr(string) }.to_string_lossy()
}

fn belongs_to_wrapper(frame: &Frame) -> bool {
    // What `#[global_allocator]` generates.
    const SHIMS: [&str; 3] = ["__rust_alloc", "__rust_alloc_zeroed", "__rust_realloc"];
    let name = frame.function.as_str();
    name.trim_start_matches('<').starts_with("heaptide::") || SHIMS.iter().any(|shim| name.ends_with(shim))
}
