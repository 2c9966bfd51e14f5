//! Lets C code run under loom, which tries every interleaving of its threads and every stale value that the C11 memory
//! model lets a load see. tests/programs/weak_memory.c sends its atomic operations here.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::rc::Rc;

use loom::sync::atomic::{AtomicU64, Ordering, fence};

type Body = extern "C" fn();

// loom's threads are coroutines of one real thread.
thread_local! {
    static PLACES: RefCell<BTreeMap<usize, Rc<AtomicU64>>> = RefCell::default();
    static THREADS: RefCell<Vec<loom::thread::JoinHandle<()>>> = RefCell::default();
}

fn place(address: usize) -> Rc<AtomicU64> {
    PLACES.with_borrow(|places| places[&address].clone())
}

// By the numbers of GCC's __ATOMIC_ constants.
fn ordering(order: c_int) -> Ordering {
    use Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
    [Relaxed, Acquire, Acquire, Release, AcqRel, SeqCst][order as usize]
}

/// Runs `scenario` once for each possible execution.
#[unsafe(no_mangle)]
pub extern "C" fn model_explore(scenario: Body) {
    loom::model(move || {
        scenario();
        PLACES.take();
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn model_declare(address: usize, value: u64) {
    let atomic = Rc::new(AtomicU64::new(value));
    PLACES.with_borrow_mut(|places| places.insert(address, atomic));
}

#[unsafe(no_mangle)]
pub extern "C" fn model_start(body: Body) {
    let thread = loom::thread::spawn(move || body());
    THREADS.with_borrow_mut(|threads| threads.push(thread));
}

#[unsafe(no_mangle)]
pub extern "C" fn model_join_all() {
    for thread in THREADS.take() {
        thread.join().unwrap();
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn model_load(address: usize, order: c_int) -> u64 {
    place(address).load(ordering(order))
}

#[unsafe(no_mangle)]
pub extern "C" fn model_store(address: usize, value: u64, order: c_int) {
    place(address).store(value, ordering(order));
}

/// Returns the sum.
#[unsafe(no_mangle)]
pub extern "C" fn model_add(address: usize, amount: u64, order: c_int) -> u64 {
    place(address).fetch_add(amount, ordering(order)).wrapping_add(amount)
}

/// Returns what was there.
#[unsafe(no_mangle)]
pub extern "C" fn model_compare_exchange(address: usize, expected: u64, value: u64, order: c_int, other: c_int) -> u64 {
    let (Ok(old) | Err(old)) = place(address).compare_exchange(expected, value, ordering(order), ordering(other));
    old
}

#[unsafe(no_mangle)]
pub extern "C" fn model_fence(order: c_int) {
    if ordering(order) != Ordering::Relaxed {
        fence(ordering(order));
    }
}
