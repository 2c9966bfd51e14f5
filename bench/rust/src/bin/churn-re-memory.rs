use std::alloc::System;

#[global_allocator]
static ALLOCATOR: re_memory::AccountingAllocator<System> = re_memory::AccountingAllocator::new(System);

fn main() {
    churn::run(re_memory::accounting_allocator::set_tracking_callstacks);
}
