// Keeps blocks of distinct sizes under C++ functions of many kinds, most of them inlined.
#include <cstdlib>
#include <string>

#define INLINED __attribute__((always_inline))

void *volatile kept;

namespace {

struct Private {
    INLINED static void keep(size_t size) {
        kept = malloc(size); // private
    }
};

} // namespace

namespace shop {

template <typename Item> struct Shelf {
    INLINED void stock(size_t count) const {
        Private::keep(count * sizeof(Item)); // stock
    }
};

struct Store {
    __attribute__((noinline)) Store();
    std::string operator()(const std::string &name, int count) const;
};

Store::Store() {
    Shelf<int>().stock(250000); // constructor
}

__attribute__((noinline)) std::string Store::operator()(const std::string &name, int count) const {
    const auto order = [count]() INLINED {
        kept = malloc(count); // lambda
    };
    order(); // operator
    return name;
}

} // namespace shop

int main() {
    const shop::Store store;               // main
    return store("name", 2000000).empty(); // call
}
