// Allocates without end, on two threads and from ever new stacks, for a test to kill at any moment.
// `anchor` holds 8 MiB throughout. Each thread has at most 256 blocks of under 4 KiB.
#include "program.h"

STEP void anchor(void) {
    keep(malloc(8 * MIB));
}

STEP void *wander(uint64_t *state, int depth) {
    if (!depth)
        return malloc(random_below(state, 4 * KIB));
    if (random_below(state, 2))
        return keep(wander(state, depth - 1));
    return keep(realloc(wander(state, depth - 1), 1 + random_below(state, 4 * KIB - 1)));
}

STEP void *roam(void *seed) {
    void *blocks[256] = {0};
    for (uint64_t state = (uintptr_t)seed;;) {
        void **block = &blocks[random_below(&state, COUNT(blocks))];
        free(*block);
        *block = wander(&state, 6);
    }
    return NULL;
}

int main(void) {
    anchor();
    dprintf(STDOUT_FILENO, "%d\n", getpid());
    start_thread(roam, (void *)1);
    roam((void *)2);
}
