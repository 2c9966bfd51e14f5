// A dynamically linked 32-bit program that needs no 32-bit headers or libraries. It reads its input, and exits with
// status 3.
__attribute__((noreturn)) void _start(void) { // NOLINT(bugprone-reserved-identifier)
    enum { EXIT = 1, READ = 3 };
    char byte;
    for (int length = 1; length > 0;) // NOLINT(bugprone-infinite-loop): the system call sets it.
        __asm__ volatile("int $0x80" : "=a"(length) : "a"(READ), "b"(0), "c"(&byte), "d"(1) : "memory");
    __asm__ volatile("int $0x80" : : "a"(EXIT), "b"(3));
    __builtin_unreachable();
}
