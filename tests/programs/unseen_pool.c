// Has an allocator that maps memory as jemalloc does, and has its error message, but no name that could be hooked.
// With DRIFTED defined it also exports jemalloc's names, which its users do not call. With PROGRAM it has a main.
#include "program.h"

static char *next;

__attribute__((noinline)) void *take(size_t size) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    next = next ? next : mmap(NULL, 1024 * MIB, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (next == MAP_FAILED) {
        fputs("<jemalloc>: out of memory\n", stderr);
        abort();
    }
    madvise(next, 1024 * MIB, MADV_NOHUGEPAGE);
    next += size;
    return memset(next - size, 1, size);
}

void give_back(void *block, size_t size) {
    CHECK(munmap(block, size) == 0);
}

void *map_buffer(size_t size) {
    return map_anonymous(size);
}

#ifdef DRIFTED
void *je_mallocx(size_t size) {
    return take(size);
}

void je_sdallocx(void *block, size_t size) {
    give_back(block, size);
}
#endif

#ifdef PROGRAM
STEP void load_table(void) {
    keep(take(32 * MIB));
}

int main(void) {
    load_table();
    return 0;
}
#endif
