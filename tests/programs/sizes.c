// Patterns of sizes that have fooled samplers. Each frees every other block at once, and keeps the rest.
#include "program.h"

static uint64_t state = 1;

HELPER void take(size_t size, size_t index) {
    void *block = keep(malloc(size));
    if (index % 2)
        free(block);
}

STEP void small(void) {
    for (size_t i = 0; i < 400000; i++)
        take(1 + random_below(&state, 64), i);
}

// Around the mean gap, where a block's chance is neither small nor certain.
STEP void large(void) {
    for (size_t i = 0; i < 400; i++)
        take(16 * KIB + random_below(&state, 200 * KIB), i);
}

STEP void mixed(void) {
    for (size_t i = 0; i < 2000; i++)
        take(1 + random_below(&state, (size_t)2 << random_below(&state, 19)), i);
}

STEP void on_the_beat(void) {
    take(KIB, 0);
}

// One round is as long as the mean gap, so a sampler with a fixed stride would always pick the same block.
STEP void periodic(void) {
    for (size_t round = 0; round < 2000; round++) {
        on_the_beat();
        for (size_t i = 0; i < 7; i++)
            take(9 * KIB - 1, 1);
    }
}

STEP void regrown(void) {
    for (size_t i = 0; i < 2000; i++) {
        void *block = NULL;
        for (size_t size = 100; size < 10000; size += size / 2)
            block = keep(realloc(block, size));
    }
}

STEP void *briefly(void *unused) {
    take(8 * KIB, 0);
    return unused;
}

// No thread lives as long as the mean gap.
static void short_threads(void) {
    for (size_t i = 0; i < 300; i++)
        join_thread(start_thread(briefly, NULL));
}

// A level heap whose blocks are replaced many times: its estimate wanders, and the peak is the highest it gets.
static void plateau(void) {
    static void *blocks[8192];
    for (size_t i = 0; i < 30 * COUNT(blocks); i++) {
        free(blocks[i % COUNT(blocks)]);
        blocks[i % COUNT(blocks)] = malloc(2 * KIB);
    }
}

MAIN(SCENARIO(small), SCENARIO(large), SCENARIO(mixed), SCENARIO(periodic), SCENARIO(regrown), SCENARIO(short_threads),
     SCENARIO(plateau))
