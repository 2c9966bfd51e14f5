//! A service that leaks 10,000 bytes in each of 4,000 rounds, beside scratch space that it frees.
use std::thread::sleep;
use std::time::Duration;

fn main() {
    for _ in 0..4000 {
        pooled::scratch(200_000);
        pooled::leak(10_000);
        pooled::keep_each_kind();
        sleep(Duration::from_micros(750));
    }
}
