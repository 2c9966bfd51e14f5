// Allocates from under every kind of frame that compilers and the kernel make.
#include <algorithm>
#include <alloca.h>
#include <csignal>
#include <cstdlib>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "trap_flag.h"

namespace {

volatile size_t unknown_size = 100;

void use(const void *pointer) {
    asm volatile("" : : "r"(pointer) : "memory");
}

[[gnu::noinline]] void allocate() {
    void *block = malloc(unknown_size);
    use(block);
    free(block);
}

using Step = void (*)();

[[gnu::noinline]] void with_alloca(Step next) {
    use(alloca(unknown_size));
    next();
    use(nullptr);
}

[[gnu::noinline]] void with_large_frame(Step next) {
    char buffer[300000];
    next();
    use(buffer);
}

[[gnu::noinline]] void with_aligned_frame(Step next) {
    alignas(256) char buffer[256];
    next();
    use(buffer);
}

// With all three, GCC keeps the caller's stack pointer in the frame and describes it by an expression.
[[gnu::noinline]] void with_realigned_frame(Step next, long a, long b, long c, long d, long e, long on_stack) {
    alignas(64) long buffer[] = {a, b, c, d, e, on_stack};
    use(alloca(unknown_size));
    next();
    use(buffer);
}

void allocate_in_every_shape() {
    with_alloca(allocate);
    with_large_frame(allocate);
    with_aligned_frame([] { with_alloca([] { with_large_frame(allocate); }); });
    const long n = static_cast<long>(unknown_size);
    with_realigned_frame([] { with_aligned_frame(allocate); }, n, n + 1, n + 2, n + 3, n + 4, n + 5);
}

void handle(int number, void (*handler)(int), int flags) {
    struct sigaction action = {};
    action.sa_handler = handler;
    action.sa_flags = flags;
    sigaction(number, &action, nullptr);
}

void allocate_in_signal_handlers() {
    static char alternate[1 << 20];
    const stack_t stack = {alternate, 0, sizeof alternate};
    sigaltstack(&stack, nullptr);
    handle(SIGUSR1, [](int) { allocate_in_every_shape(); }, 0);
    handle(SIGUSR2, [](int) { with_alloca([] { raise(SIGUSR1); }); }, SA_ONSTACK);
    raise(SIGUSR1);
    raise(SIGUSR2);
}

// Prologues, epilogues and the PLT are seen only by a signal.
void allocate_at_every_instruction() {
    Step call_libc = [] { use(getenv("HOME")); };
    call_libc();
    handle(SIGTRAP, [](int) { allocate(); }, 0);
    set_trap_flag(true);
    with_alloca(call_libc);
    with_aligned_frame(call_libc);
    set_trap_flag(false);
}

struct AllocatesWhenDestroyed {
    ~AllocatesWhenDestroyed() {
        allocate();
    }
};

void allocate_during_an_exception() {
    try {
        const AllocatesWhenDestroyed guard;
        with_alloca([] { throw std::runtime_error("a message that is too long to be stored in place"); });
    } catch (const std::exception &) {
        allocate();
    }
}

void allocate_in_the_standard_library() {
    std::vector<int> numbers(200);
    std::sort(numbers.begin(), numbers.end(), [](int a, int b) { return allocate(), a < b; });
    std::map<std::string, std::function<void()>> actions = {{std::string(100, 'x'), allocate}};
    actions.begin()->second();
}

} // namespace

int main() {
    allocate_in_every_shape();
    allocate_in_signal_handlers();
    allocate_at_every_instruction();
    allocate_during_an_exception();
    allocate_in_the_standard_library();
    std::thread(allocate_in_every_shape).join();
    std::thread(allocate_in_signal_handlers).join();
    return atexit(allocate);
}
