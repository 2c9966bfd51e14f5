#include "agent/pages.h"

#include <sys/mman.h>

#include "agent/agent.h"
#include "agent/system.h"

enum { CACHE_LINE = 64, LARGEST_CARVED = 512 << 10 };

// Small requests are carved from a chunk: at first the one inside ht_agent, so that a short process maps nothing.
static struct chunk {
    size_t used;
    _Alignas(CACHE_LINE) char bytes[];
} *chunk;

static bool forks_wipe_agent;

void ht_pages_start(void) {
    forks_wipe_agent = forks_wipe_agent || ht_syscall(SYS_madvise, &ht_agent, sizeof ht_agent, MADV_WIPEONFORK) == 0;
    chunk = (struct chunk *)ht_agent.first_pages;
}

void ht_pages_keep_from_children(void *address, size_t size) {
    // Without the wipe, a child goes on using this memory until our fork handler has run.
    if (forks_wipe_agent)
        ht_syscall(SYS_madvise, address, size, MADV_DONTFORK);
}

static void *map(size_t size) {
    long address =
        ht_syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (address < 0) {
        ht_agent_abandon(HT_NOTE_OUT_OF_MEMORY);
        return NULL;
    }
    ht_pages_keep_from_children((void *)address, size);
    // Our tables are sparse, so a huge page would be mostly waste.
    ht_syscall(SYS_madvise, address, size, MADV_NOHUGEPAGE);
    return (void *)address;
}

void *ht_pages_take(size_t size) {
    size = ht_round_up(size, CACHE_LINE);
    if (size > LARGEST_CARVED)
        return map(size);
    struct chunk *current = ht_acquire(chunk);
    size_t end = ht_add(current->used, size);
    if (end <= HT_FIRST_PAGES_BYTES - sizeof *current)
        return current->bytes + end - size;
    struct chunk *fresh = map(HT_FIRST_PAGES_BYTES);
    if (!fresh)
        return NULL;
    fresh->used = size;
    ht_release(chunk, fresh);
    return fresh->bytes;
}

void ht_pages_discard(void *table, size_t size) {
    uintptr_t start = ht_round_up((uintptr_t)table, HT_PAGE_SIZE), end = ((uintptr_t)table + size) & -HT_PAGE_SIZE;
    if (start < end)
        ht_syscall(SYS_madvise, start, end - start, MADV_DONTNEED);
}
