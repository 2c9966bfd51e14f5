//! A cache that drops its oldest tiles when the whole program is over its memory budget.

use std::alloc::System;
use std::collections::VecDeque;

#[global_allocator]
static ALLOCATOR: heaptide::Accounting<System> = heaptide::Accounting::new(System);

const BUDGET_BYTES: u64 = 20_000_000;

fn render_tile(shade: u8) -> Vec<u8> {
    vec![shade; 1 << 20]
}

fn main() {
    let mut tiles = VecDeque::new();
    for shade in 1..=100 {
        tiles.push_back(render_tile(shade));
        while heaptide::stats().live.bytes > BUDGET_BYTES && tiles.pop_front().is_some() {}
    }

    println!("{} tiles are cached", tiles.len());
    for stack in heaptide::top_stacks(1) {
        println!("{} bytes from\n{stack}", stack.live.bytes);
    }
}
