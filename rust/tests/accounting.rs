//! The crate's promises. Each is checked in turn, with no other thread alive; arguments choose some by name.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{env, process, ptr, thread};

use heaptide::{Accounting, Amount, Stack, set_stacks, stacks_enabled, stats, top_stacks};

#[global_allocator]
static ALLOCATOR: Accounting<System> = Accounting::new(System);

const MIB: usize = 1 << 20;

/// Packs blocks as tightly as their alignment allows, and never reuses one.
struct Bump {
    memory: UnsafeCell<[u8; MIB]>,
    used: AtomicUsize,
    frees: AtomicUsize,
}

// SAFETY: `used` gives each byte to one caller.
unsafe impl Sync for Bump {}

// SAFETY: blocks are aligned, lie within the memory, and do not overlap.
unsafe impl GlobalAlloc for Bump {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let room = layout.size() + layout.align() - 1;
        let fits = |used| Some(used + room).filter(|&end| end <= MIB);
        self.used.fetch_update(Relaxed, Relaxed, fits).map_or(ptr::null_mut(), |used| {
            let start = self.memory.get().cast::<u8>().wrapping_add(used);
            start.wrapping_add(start.align_offset(layout.align()))
        })
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {
        self.frees.fetch_add(1, Relaxed);
    }
}

static BUMP: Accounting<Bump> =
    Accounting::new(Bump { memory: UnsafeCell::new([0; MIB]), used: AtomicUsize::new(0), frees: AtomicUsize::new(0) });

fn layout(size: usize, align: usize) -> Layout {
    Layout::from_size_align(size, align).unwrap()
}

/// Bytes and blocks that have been added to an amount.
fn growth(before: Amount, after: Amount) -> (usize, usize) {
    ((after.bytes - before.bytes) as usize, (after.count - before.count) as usize)
}

fn live_since(before: Amount) -> (usize, usize) {
    growth(before, stats().live)
}

fn passes_through(stack: &Stack, function: &str) -> bool {
    stack.frames.iter().any(|frame| frame.function == function)
}

#[inline(never)]
fn load_table(size: usize) -> (Vec<u8>, u32) {
    black_box((Vec::with_capacity(size), line!()))
}

#[inline(never)]
fn load_rows(count: usize) -> Vec<String> {
    // The outer black_box keeps a tail call from taking this frame off the stack.
    black_box((0..count).map(|_| black_box(String::with_capacity(100))).collect())
}

fn every_block_is_counted_once_at_its_requested_size() {
    let before = stats();
    let blocks = black_box((Box::new(7_u8), vec![0_u8; 1001], vec![1_u8; 3 * MIB]));
    assert_eq!(live_since(before.live), (3 * MIB + 1002, 3));
    drop(blocks);
    assert_eq!(live_since(before.live), (0, 0));
    assert_eq!(growth(before.total, stats().total), (3 * MIB + 1002, 3));
    assert!(!before.estimated);
}

fn the_peak_outlasts_its_blocks() {
    let before = stats().live;
    drop(load_table(500 * MIB));
    assert_eq!(growth(before, stats().peak), (500 * MIB, 1));
}

fn the_tiers_add_up_to_what_is_live() {
    let before = stats();
    let _kept = (load_table(MIB), load_rows(10_000));
    let after = stats();
    assert_eq!(after.untracked.bytes + after.sampled.bytes + after.tracked.bytes, after.live.bytes);
    assert!(after.tracked.bytes >= before.tracked.bytes + MIB as u64);
    assert!(after.overhead_bytes > 0);
}

fn a_reallocated_block_keeps_its_contents_and_has_its_new_size() {
    let before = stats().live;
    let mut bytes = vec![7_u8; 10];
    for size in [100, MIB, 8 * MIB, 50] {
        bytes.shrink_to(size);
        bytes.reserve_exact(size - bytes.len());
        assert_eq!(live_since(before), (size, 1));
        assert_eq!(bytes, [7; 10]);
    }
}

fn blocks_are_aligned_and_zeroed_as_asked() {
    let before = stats().live;
    for align in (0..=16).map(|power| 1 << power) {
        // SAFETY: the block is used within its size, and freed with its layout.
        unsafe {
            let block = ALLOCATOR.alloc_zeroed(layout(3, align));
            assert_eq!((block.addr() % align, live_since(before)), (0, (3, 1)));
            let block = ALLOCATOR.realloc(block, layout(3, align), 5000);
            assert_eq!((block.addr() % align, live_since(before)), (0, (5000, 1)));
            assert_eq!(block.cast::<[u8; 3]>().read(), [0; 3]);
            ALLOCATOR.dealloc(block, layout(5000, align));
        }
    }
    assert_eq!(live_since(before), (0, 0));
}

fn another_allocators_blocks_are_counted_however_close_they_lie() {
    let (before, frees) = (stats().live, BUMP.inner().frees.load(Relaxed));
    // SAFETY: the layout is not empty.
    let blocks = [(); 100].map(|()| unsafe { BUMP.alloc(layout(3, 1)) });
    assert_eq!(blocks[1].addr() - blocks[0].addr(), 3);
    for (freed, block) in blocks.into_iter().enumerate() {
        assert_eq!(live_since(before), (3 * (100 - freed), 100 - freed));
        // SAFETY: the block has this layout.
        unsafe { BUMP.dealloc(block, layout(3, 1)) };
    }
    assert_eq!((live_since(before), BUMP.inner().frees.load(Relaxed) - frees), ((0, 0), 100));
}

fn a_failed_request_changes_nothing() {
    let before = stats();
    // SAFETY: a block stays live when its reallocation fails.
    unsafe {
        let block = BUMP.alloc(layout(64, 8));
        assert!(BUMP.alloc(layout(2 * MIB, 8)).is_null());
        assert!(BUMP.realloc(block, layout(64, 8), 2 * MIB).is_null());
        assert_eq!((live_since(before.live), growth(before.total, stats().total)), ((64, 1), (64, 1)));
        BUMP.dealloc(block, layout(64, 8));
    }
    assert_eq!(live_since(before.live), (0, 0));
}

fn threads_may_free_each_others_blocks() {
    let load_in_threads = || [(); 8].map(|()| thread::spawn(|| load_rows(5000))).map(|thread| thread.join().unwrap());
    // The first threads leave behind what the runtime keeps for later ones.
    drop(load_in_threads());
    let before = stats().live;
    let rows = load_in_threads();
    assert_eq!(live_since(before), (8 * 5000 * (100 + size_of::<String>()), 8 * 5001));
    for thread in rows.map(|rows| thread::spawn(|| drop(rows))) {
        thread.join().unwrap();
    }
    assert_eq!(live_since(before), (0, 0));
}

fn top_stacks_have_names_files_and_lines_and_start_at_the_allocators_caller() {
    let ((_table, line), _rows) = (load_table(64 * MIB), load_rows(100_000));
    let stacks = top_stacks(2);
    assert_eq!((stacks.len(), stacks[0].live), (2, Amount { bytes: 64 * MIB as u64, count: 1 }));
    let frames = &stacks[0].frames;
    let caller = frames.iter().position(|frame| frame.function == "accounting::load_table").unwrap();
    assert!(frames[caller].file.as_ref().unwrap().ends_with("tests/accounting.rs"));
    assert_eq!(frames[caller].line, Some(line));
    assert!(frames[..caller].iter().all(|frame| frame.function.trim_start_matches('<').starts_with("alloc::")));
    assert!(stacks[0].to_string().contains(&format!("accounting.rs:{line})\n")));

    // Five standard errors of a sample for each 64 KiB.
    assert!(passes_through(&stacks[1], "accounting::load_rows"));
    assert!(stacks[1].live.bytes.abs_diff(10_000_000) < 5 * (10_000_000_u64 << 16).isqrt());
}

fn a_tag_marks_stacks_until_it_is_dropped() {
    let outer = heaptide::tag("route", "/orders");
    let inner = heaptide::tag("route", "/users");
    let _users = load_table(64 * MIB);
    drop(inner);
    let _orders = load_table(32 * MIB);
    drop(outer);
    let _untagged = load_table(16 * MIB);
    let stacks = top_stacks(3);
    assert!(passes_through(&stacks[0], "[route=/users]") && passes_through(&stacks[1], "[route=/orders]"));
    assert!(!stacks[2].to_string().contains("route="));
}

fn top_stacks_leave_the_figures_alone_whatever_the_limit() {
    let _table = load_table(MIB);
    let before = stats();
    let (none, all) = (top_stacks(0), top_stacks(usize::MAX));
    let after = stats();
    assert_eq!((after.live, after.peak, after.total), (before.live, before.peak, before.total));
    assert!(none.is_empty() && !all.is_empty());
    assert!(all.is_sorted_by(|larger, smaller| larger.live.bytes >= smaller.live.bytes));
    drop(all);
    assert_eq!(stats().live, before.live);
}

fn blocks_are_still_counted_while_stacks_are_off() {
    let before = stats().live;
    set_stacks(false);
    assert!(!stacks_enabled());
    let _without = load_table(32 * MIB);
    set_stacks(true);
    assert!(stacks_enabled());
    let _with = load_table(16 * MIB);
    assert_eq!(live_since(before), (48 * MIB, 2));
    let stacks = top_stacks(2);
    assert_eq!(stacks[0].to_string(), "[stacks off]\n");
    assert!(passes_through(&stacks[1], "accounting::load_table"));
}

fn small_blocks_keep_their_stacks_when_stacks_are_switched() {
    let with = load_rows(100_000);
    set_stacks(false);
    let before = stats();
    let without = load_rows(200_000);
    assert_eq!(growth(before.untracked, stats().untracked), live_since(before.live));
    drop(with);
    set_stacks(true);
    let stacks = top_stacks(2);
    assert_eq!(stacks[0].to_string(), "[stacks off]\n");
    assert!(stacks[0].live.bytes.abs_diff(24_800_000) < 5 * (20_000_000_u64 << 16).isqrt());
    drop(without);
    assert!(top_stacks(1).iter().all(|stack| stack.live.bytes < MIB as u64));
}

fn a_block_that_passes_two_layers_is_counted_once() {
    let layers = Accounting::new(Accounting::new(System));
    let before = stats().live;
    for size in [10, 5000, 60_000, MIB] {
        // SAFETY: each block is freed with its layout.
        unsafe {
            let blocks = [(); 20].map(|()| layers.alloc(layout(size, 8)));
            assert_eq!(live_since(before), (20 * size, 20));
            let blocks = blocks.map(|block| layers.realloc(block, layout(size, 8), 2 * size));
            assert_eq!(live_since(before), (40 * size, 20));
            blocks.into_iter().for_each(|block| layers.dealloc(block, layout(2 * size, 8)));
        }
        assert_eq!(live_since(before), (0, 0));
    }
}

fn the_environment_can_switch_stacks_off() {
    for (value, enabled) in [(None, true), (Some("1"), true), (Some("0"), false), (Some("Off"), false)] {
        let mut child = process::Command::new(env::current_exe().unwrap());
        child.arg("--print-stacks-enabled").env_remove("HEAPTIDE_STACKS");
        let output = child.envs(value.map(|value| ("HEAPTIDE_STACKS", value))).output().unwrap();
        assert_eq!(output.stdout, enabled.to_string().as_bytes(), "with {value:?}");
    }
}

macro_rules! named {
    ($($test:ident,)*) => { [$((stringify!($test), $test as fn())),*] };
}

fn main() {
    let mut filters: Vec<String> = env::args().skip(1).collect();
    if filters == ["--print-stacks-enabled"] {
        return print!("{}", stacks_enabled());
    }
    filters.retain(|argument| !argument.starts_with('-'));
    let tests = named![
        every_block_is_counted_once_at_its_requested_size,
        the_peak_outlasts_its_blocks,
        the_tiers_add_up_to_what_is_live,
        a_reallocated_block_keeps_its_contents_and_has_its_new_size,
        blocks_are_aligned_and_zeroed_as_asked,
        another_allocators_blocks_are_counted_however_close_they_lie,
        a_failed_request_changes_nothing,
        threads_may_free_each_others_blocks,
        top_stacks_leave_the_figures_alone_whatever_the_limit,
        top_stacks_have_names_files_and_lines_and_start_at_the_allocators_caller,
        a_tag_marks_stacks_until_it_is_dropped,
        blocks_are_still_counted_while_stacks_are_off,
        small_blocks_keep_their_stacks_when_stacks_are_switched,
        a_block_that_passes_two_layers_is_counted_once,
        the_environment_can_switch_stacks_off,
    ];
    for (name, test) in tests {
        if filters.is_empty() || filters.iter().any(|filter| name.contains(filter)) {
            test();
            println!("test {name} ... ok");
        }
    }
}
