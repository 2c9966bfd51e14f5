// Calls all eight forms of operator new and all twelve of operator delete, and makes them fail.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <string_view>

namespace {

constexpr std::align_val_t alignment{64};
const volatile std::size_t too_much = SIZE_MAX / 2;
void *volatile last;

void *keep(void *block) {
    last = block;
    return last;
}

// Twelve blocks, each freed before the next.
[[gnu::noinline]] void paired(std::size_t size) {
    operator delete(keep(operator new(size)));
    operator delete(keep(operator new(size)), size);
    operator delete(keep(operator new(size, std::nothrow)), std::nothrow);
    operator delete(keep(operator new(size, alignment)), alignment);
    operator delete(keep(operator new(size, alignment)), size, alignment);
    operator delete(keep(operator new(size, alignment, std::nothrow)), alignment, std::nothrow);
    operator delete[](keep(operator new[](size)));
    operator delete[](keep(operator new[](size)), size);
    operator delete[](keep(operator new[](size, std::nothrow)), std::nothrow);
    operator delete[](keep(operator new[](size, alignment)), alignment);
    operator delete[](keep(operator new[](size, alignment)), size, alignment);
    operator delete[](keep(operator new[](size, alignment, std::nothrow)), alignment, std::nothrow);
}

// Eight blocks.
[[gnu::noinline]] void kept(std::size_t size) {
    keep(operator new(size));
    keep(operator new[](size));
    keep(operator new(size, std::nothrow));
    keep(operator new[](size, std::nothrow));
    for (void *block :
         {operator new(size, alignment), operator new[](size, alignment), operator new(size, alignment, std::nothrow),
                                                                          operator new[](size, alignment,
                                                                                         std::nothrow)})
        if (reinterpret_cast<std::uintptr_t>(keep(block)) % static_cast<std::size_t>(alignment))
            std::abort();
}

// What a program sets aside for its new-handler to release.
[[gnu::noinline]] void *set_aside(std::size_t size) {
    return keep(operator new(size));
}

void *reserve;

void release_reserve() {
    std::puts("handler");
    operator delete(reserve);
    std::set_new_handler(nullptr);
}

void ask_too_much() {
    std::puts(keep(operator new(too_much, std::nothrow)) ? "block" : "null");
    std::set_new_handler(release_reserve);
    try {
        keep(operator new(too_much));
    } catch (const std::bad_alloc &) {
        std::puts("bad_alloc");
    }
}

} // namespace

// Usage: operators SIZE [fail]
int main(int argc, char *argv[]) {
    const std::size_t size = std::strtoul(argv[1], nullptr, 10);
    if (argc > 2 && std::string_view(argv[2]) == "fail") {
        reserve = set_aside(size);
        ask_too_much();
    }
    paired(size);
    kept(size);
}
