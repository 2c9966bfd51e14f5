// Keeps 4 MiB in a global, and loses 3 MiB from two lines, in blocks that every level records.
#include <stdlib.h>

enum { BLOCK_BYTES = 1 << 20 };

static void *volatile kept, *volatile last;

__attribute__((noinline)) static void lose_twice(void) {
    for (volatile int i = 0; i < 2; i++)
        last = malloc(BLOCK_BYTES);
}

__attribute__((noinline)) static void lose_once(void) {
    last = malloc(BLOCK_BYTES);
}

int main(void) {
    kept = malloc((size_t)4 * BLOCK_BYTES);
    lose_twice();
    lose_once();
    last = malloc(1);
    return 0;
}
