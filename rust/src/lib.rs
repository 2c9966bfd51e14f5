//! Memory accounting for any global allocator: exact live bytes, and the stacks that hold them.
//!
//! ```
//! use std::alloc::System;
//!
//! #[global_allocator]
//! static ALLOCATOR: heaptide::Accounting<System> = heaptide::Accounting::new(System);
//!
//! let table = vec![0_u8; 1 << 20];
//! assert!(heaptide::stats().live.bytes >= 1 << 20);
//! for stack in heaptide::top_stacks(3) {
//!     println!("{} bytes\n{stack}", stack.live.bytes);
//! }
//! # drop(table);
//! ```
//!
//! Counting begins at the first allocation. It needs no file, thread or other process. Under `heaptide run`, or with
//! `libheaptide.so` loaded in any other way, the crate shares that library's recording: each block is counted once, and
//! the figures include what C code allocates.
//!
//! Stacks are on unless the environment has `HEAPTIDE_STACKS=0` (or `false`, `no`, `off`). [`set_stacks`] switches them
//! at any time.

mod accounting;
mod ffi;
mod recording;
mod stacks;
mod stats;
mod tags;

pub use accounting::Accounting;
pub use recording::{set_stacks, stacks_enabled};
pub use stacks::{Frame, Stack, top_stacks};
pub use stats::{Amount, Stats, stats};
pub use tags::{Tag, tag};
