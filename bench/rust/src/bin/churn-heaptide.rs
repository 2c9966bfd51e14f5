use std::alloc::System;

#[global_allocator]
static ALLOCATOR: heaptide::Accounting<System> = heaptide::Accounting::new(System);

fn main() {
    churn::run(heaptide::set_stacks);
}
