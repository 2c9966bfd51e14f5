// Keeps a block under a trait method that is inlined into a generic function.
mod shop {
    pub trait Stock {
        fn stock(&self) -> Vec<u8>;
    }

    pub struct Shelf(pub usize);

    impl Stock for Shelf {
        #[inline(always)]
        fn stock(&self) -> Vec<u8> {
            Vec::with_capacity(self.0) // stock
        }
    }

    #[inline(never)]
    pub fn open<T: Stock>(place: T) {
        std::hint::black_box(place.stock().leak()); // open
    }
}

fn main() {
    shop::open(shop::Shelf(std::hint::black_box(1000000)));
}
