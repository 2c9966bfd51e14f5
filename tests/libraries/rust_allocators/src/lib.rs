//! Steps whose sizes are known, over the global allocator that a feature chooses.
use std::hint::black_box;
use std::mem::forget;

#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[cfg(feature = "jemalloc")]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

#[repr(align(256))]
struct Aligned(#[expect(dead_code)] [u8; 256]);

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn scratch(bytes: usize) {
    black_box(vec![1u8; bytes]);
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn leak(bytes: usize) {
    forget(black_box(vec![1u8; bytes]));
}

/// Keeps 1,000 bytes in a block of each kind: small, zeroed, aligned and grown.
#[inline(never)]
pub fn keep_each_kind() {
    drop(black_box(Box::new([2u8; 48])));
    forget(black_box(Box::new([1u8; 24])));
    forget(black_box(vec![0u8; 120]));
    forget(black_box(Box::new(Aligned([1; 256]))));
    let mut grown = black_box(Vec::<u8>::with_capacity(16));
    grown.reserve_exact(600);
    forget(black_box(grown));
}
