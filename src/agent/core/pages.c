#include "agent/core/pages.h"

#include <sys/mman.h>

#include "agent/core/rlimits.h"
#include "agent/core/state.h"
#include "agent/core/system.h"

enum { CACHE_LINE = 64, LARGEST_CARVED = 512 << 10, CHUNK_BYTES = 2 << 20, HUGE_PAGE_BYTES = 2 << 20 };

// Small requests are carved from a chunk. It is not static memory, where a leak checker would find our blocks'
// addresses.
static struct chunk {
    size_t used;
    _Alignas(CACHE_LINE) char bytes[];
} *chunk;

static bool forks_wipe_agent, are_lent;

// The header of each mapping. Acquires of the list pair with the exchange in `map`, which adds a whole header.
static struct mapping {
    _Alignas(CACHE_LINE) struct mapping *next;
    size_t size;
    bool is_returnable;
} *mappings;

static uint64_t scratch_bytes;

void ht_pages_wipe_on_fork(void) {
    if (!ht_load(forks_wipe_agent))
        ht_store(forks_wipe_agent, ht_syscall(SYS_madvise, &ht_agent, sizeof ht_agent, MADV_WIPEONFORK) == 0);
}

void ht_pages_start(void) {
    ht_pages_wipe_on_fork();
    chunk = NULL;
    mappings = NULL;
    scratch_bytes = 0;
    are_lent = false;
}

void ht_pages_keep_from_children(void *address, size_t size) {
    // Without the wipe, a child goes on using this memory until our fork handler has run.
    if (forks_wipe_agent)
        ht_syscall(SYS_madvise, address, size, MADV_DONTFORK);
}

static void *map_pages(size_t size) {
    // After mlockall(MCL_FUTURE), a writable mapping would be made resident all at once.
    long address = ht_syscall(SYS_mmap, NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (address < 0)
        return NULL;
    if (!ht_load(ht_is_sandboxed))
        ht_syscall(SYS_munlock, address, size);
    if (ht_syscall(SYS_mprotect, address, size, PROT_READ | PROT_WRITE)) {
        ht_syscall(SYS_munmap, address, size);
        return NULL;
    }
    // Our tables are sparse, so a huge page would be mostly waste.
    ht_syscall(SYS_madvise, address, size, MADV_NOHUGEPAGE);
    return (void *)address;
}

static void *map(size_t size, bool is_returnable) {
    struct mapping *mapping = ht_rlimits_allow(size) ? map_pages(sizeof *mapping + size) : NULL;
    if (!mapping) {
        ht_agent_abandon(HT_NOTE_OUT_OF_MEMORY);
        return NULL;
    }
    if (!ht_load(are_lent))
        ht_pages_keep_from_children(mapping, sizeof *mapping + size);
    *mapping = (struct mapping){ht_acquire(mappings), sizeof *mapping + size, is_returnable};
    while (!ht_compare_exchange(mappings, &mapping->next, mapping))
        continue;
    return mapping + 1;
}

void ht_pages_lend(bool lends) {
    ht_store(are_lent, lends);
    for (const struct mapping *mapping = ht_acquire(mappings); mapping && forks_wipe_agent; mapping = mapping->next)
        ht_syscall(SYS_madvise, mapping, mapping->size, lends ? MADV_DOFORK : MADV_DONTFORK);
}

void ht_pages_set_inherited(bool is_inherited) {
    if (forks_wipe_agent)
        ht_syscall(SYS_madvise, &ht_agent, sizeof ht_agent, is_inherited ? MADV_KEEPONFORK : MADV_WIPEONFORK);
    ht_pages_lend(is_inherited);
}

void *ht_pages_map_scratch(size_t size) {
    void *address = map_pages(size);
    ht_add(scratch_bytes, address ? size : 0);
    return address;
}

void ht_pages_unmap_scratch(void *address, size_t size) {
    if (address && !ht_syscall(SYS_munmap, address, size))
        ht_add(scratch_bytes, -size);
}

uint64_t ht_pages_resident_bytes(void) {
    uint64_t bytes = ht_load(scratch_bytes) + ht_resident_bytes_in(&ht_agent, sizeof ht_agent);
    for (const struct mapping *mapping = ht_acquire(mappings); mapping; mapping = mapping->next)
        bytes += ht_resident_bytes_in(mapping, mapping->size);
    return bytes;
}

static void *take(size_t size, bool is_returnable) {
    size = ht_round_up(size, CACHE_LINE);
    if (size > LARGEST_CARVED)
        return map(size, is_returnable);
    struct chunk *current = ht_acquire(chunk); // With the release below: `used` is stored.
    size_t end = current ? ht_add(current->used, size) : SIZE_MAX;
    if (end <= CHUNK_BYTES - sizeof *current)
        return current->bytes + end - size;
    struct chunk *fresh = map(CHUNK_BYTES, false);
    if (!fresh)
        return NULL;
    fresh->used = size;
    ht_release(chunk, fresh); // With the acquires here and in ht_pages_give_back.
    return fresh->bytes;
}

void *ht_pages_take(size_t size) {
    return take(size, false);
}

void *ht_pages_take_returnable(size_t size) {
    return take(size, true);
}

bool ht_pages_hold(uintptr_t address) {
    const struct mapping *mapping = ht_acquire(mappings); // With the exchange in map.
    while (mapping && address - (uintptr_t)mapping >= mapping->size)
        mapping = mapping->next;
    return mapping;
}

uint64_t ht_pages_mapped_bytes(void) {
    uint64_t bytes = 0;
    for (const struct mapping *mapping = ht_acquire(mappings); mapping; mapping = mapping->next)
        bytes += ht_load(mapping->size);
    return bytes;
}

// The first page stays, as a link of the list.
static void shorten(struct mapping *mapping, size_t kept_bytes) {
    size_t size = mapping->size, kept = ht_round_up(sizeof *mapping + kept_bytes, ht_page_size());
    if (kept >= size)
        return;
    ht_store(mapping->size, kept);
    ht_syscall(SYS_munmap, (char *)mapping + kept, size - kept);
}

void ht_pages_give_back(void) {
    HT_ASSERT(ht_agent.is_abandoned && ht_agent.lock);
    for (struct mapping *mapping = ht_acquire(mappings); mapping; mapping = mapping->next)
        if (mapping->is_returnable)
            shorten(mapping, 0);
    struct chunk *last = ht_acquire(chunk); // With the release in `take`.
    if (last)
        shorten((struct mapping *)last - 1, sizeof *last + ht_exchange(last->used, CHUNK_BYTES));
}

static bool advise_whole_pages(void *table, size_t size, int advice) {
    uintptr_t start = ht_round_up((uintptr_t)table, ht_page_size()), end = ((uintptr_t)table + size) & -ht_page_size();
    return start < end && !ht_syscall(SYS_madvise, start, end - start, advice);
}

void ht_pages_fetch(void *table, size_t size) {
    enum { POPULATE_WRITE = 23 }; // Kernels before 5.14 refuse it, which does no harm.
    advise_whole_pages(table, size, POPULATE_WRITE);
}

void *ht_pages_take_dense(size_t size) {
    void *table = ht_pages_take_returnable(size);
    if (table && size >= HUGE_PAGE_BYTES)
        ht_syscall(SYS_madvise, (uintptr_t)table & -ht_page_size(), size + CACHE_LINE, MADV_HUGEPAGE);
    if (table)
        ht_pages_fetch(table, size);
    return table;
}

void ht_pages_discard(void *table, size_t size) {
    advise_whole_pages(table, size, MADV_DONTNEED);
}

void ht_pages_clear(void *table, size_t size) {
    // The kernel refuses to discard locked memory.
    bool is_discarded = advise_whole_pages(table, size, MADV_DONTNEED);
    size_t tail = is_discarded ? ((uintptr_t)table + size) % ht_page_size() : size;
    memset(table, 0, is_discarded ? -(uintptr_t)table % ht_page_size() : 0);
    memset((char *)table + size - tail, 0, tail);
}
