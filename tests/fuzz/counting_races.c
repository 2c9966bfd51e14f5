// The agent's counting code without its hooks, for ThreadSanitizer. Threads record made-up blocks and free each
// other's. It runs under `heaptide run`, and prints the bytes that it allocated and kept. The preloaded agent leaves
// the work to it, since it exports heaptide_start first.
#include <stdio.h>

#include "agent/count/blocks.h"
#include "base/hash.h"

enum { THREADS = 4, GENERATIONS = 3, ROUNDS = 20000, SHELVES = 64, SPACING = 128 };

static uintptr_t shelves[SHELVES], next_address = (uintptr_t)1 << 40;
static size_t allocated_bytes, freed_bytes;

// Now and then a block is too large for shadow memory.
static size_t size_at(uintptr_t address) {
    return ht_hash_mix(address) % 50 ? ht_hash_mix(address) % 100 + 1 : 100000;
}

// NOLINTNEXTLINE(misc-no-recursion)
static HT_NOINLINE void record_at_depth(uintptr_t address, unsigned depth) {
    if (depth)
        record_at_depth(address, depth - 1);
    else
        (void)HT_ALLOCATE(size_at(address), HT_ALLOCATOR_MALLOC, (void *)address);
    __asm__ volatile(""); // Not a tail call.
}

static void *work(__attribute__((unused)) void *unused) {
    for (unsigned round = 0; round < ROUNDS; round++) {
        uintptr_t address = __atomic_add_fetch(&next_address, SPACING, __ATOMIC_RELAXED);
        record_at_depth(address, round % 200);
        __atomic_add_fetch(&allocated_bytes, size_at(address), __ATOMIC_RELAXED);
        uintptr_t old = ht_exchange(shelves[ht_hash_mix(address) % SHELVES], address);
        ht_block_note_free((void *)old);
        __atomic_add_fetch(&freed_bytes, old ? size_at(old) : 0, __ATOMIC_RELAXED);
    }
    return NULL;
}

int main(void) {
    for (int generation = 0; generation < GENERATIONS; generation++) {
        pthread_t threads[THREADS];
        for (int i = 0; i < THREADS; i++)
            pthread_create(&threads[i], NULL, work, NULL);
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
    }
    printf("%zu %zu\n", allocated_bytes, allocated_bytes - freed_bytes);
    return 0;
}
