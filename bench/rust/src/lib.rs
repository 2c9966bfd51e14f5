//! The loop of workloads/churn.c, for a program that brings its own global allocator.

use std::hint::black_box;
use std::time::Instant;
use std::{env, thread};

const SLOTS: usize = 4096;

#[inline(never)]
fn churn(steps: usize, size_limit: usize) {
    let mut slots = vec![Vec::<u8>::new(); SLOTS];
    let mut state: usize = 88172645463325252;
    for _ in 0..steps {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        let slot = &mut slots[state % SLOTS];
        *slot = Vec::new();
        *slot = Vec::with_capacity(16 + (state >> 32) % (size_limit - 16));
        black_box(slot).push(1);
    }
}

#[inline(never)]
fn descend(depth: u32, work: &dyn Fn()) {
    if depth == 0 {
        work()
    } else {
        descend(depth - 1, work)
    }
    black_box(depth);
}

/// Takes the arguments STACKS THREADS STEPS SIZE_LIMIT, and prints the nanoseconds that a call took.
pub fn run(set_stacks: fn(bool)) {
    let numbers: Vec<usize> = env::args().skip(1).map(|word| word.parse().expect("a number")).collect();
    let [stacks, threads, steps, size_limit] = numbers[..] else { panic!("expected four arguments") };
    set_stacks(stacks > 0);
    let start = Instant::now();
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| descend(10, &|| churn(steps, size_limit)));
        }
    });
    println!("{}", start.elapsed().as_nanos() as f64 / (2 * steps) as f64);
}
