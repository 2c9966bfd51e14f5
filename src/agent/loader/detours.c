#include "agent/loader/detours.h"

#include <string.h>
#include <sys/mman.h>

#include "agent/core/system.h"

// A policy that forbids changed code refuses this at once. Taking PROT_EXEC away could not be undone under one.
enum { OPEN = PROT_READ | PROT_WRITE | PROT_EXEC, CLOSED = PROT_READ | PROT_EXEC };

// The kernel takes the address as a hint, and places the page elsewhere if it is taken.
static struct ht_detour *map_near(uintptr_t start, uintptr_t end) {
    uintptr_t lowest = end - (end > HT_DETOUR_REACH ? HT_DETOUR_REACH : end) + HT_MOST_PAGE_BYTES;
    uintptr_t highest = start + HT_DETOUR_REACH - HT_MOST_PAGE_BYTES;
    for (uintptr_t hint = lowest; hint < highest; hint += HT_MOST_PAGE_BYTES) {
        long page = ht_syscall(SYS_mmap, hint, ht_page_size(), OPEN, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (page < 0)
            return NULL;
        if ((uintptr_t)page >= lowest && (uintptr_t)page < highest)
            return (struct ht_detour *)page;
        ht_detours_unmap((struct ht_detour *)page);
    }
    return NULL;
}

bool ht_detours_open(struct ht_detours *detours, const uintptr_t *functions, size_t count) {
    *detours = (struct ht_detours){.start = UINTPTR_MAX};
    for (size_t i = 0; i < count; i++) {
        detours->start = ht_min(detours->start, functions[i] & -ht_page_size());
        detours->end = ht_max(detours->end, (functions[i] & -ht_page_size()) + ht_page_size());
    }
    detours->page = count && count <= HT_MOST_DETOURS ? map_near(detours->start, detours->end) : NULL;
    bool can_be_set = detours->page;
    for (size_t i = 0; can_be_set && i < count; i++)
        can_be_set = ht_detour_write(&detours->page[i], functions[i], 0);
    if (can_be_set && !ht_syscall(SYS_mprotect, detours->start, detours->end - detours->start, OPEN))
        return true;
    ht_detours_unmap(detours->page);
    return false;
}

void ht_detours_set(const struct ht_detours *detours, size_t index, uintptr_t function, uintptr_t hook) {
    struct ht_detour *detour = &detours->page[index];
    uint32_t branch = ht_detour_write(detour, function, hook);
    __builtin___clear_cache((char *)detour, (char *)(detour + 1));
    memcpy((void *)function, &branch, sizeof branch);
    __builtin___clear_cache((char *)function, (char *)function + sizeof branch);
}

void ht_detours_close(const struct ht_detours *detours) {
    ht_syscall(SYS_mprotect, detours->page, ht_page_size(), CLOSED);
    ht_syscall(SYS_mprotect, detours->start, detours->end - detours->start, CLOSED);
}

void ht_detours_unmap(struct ht_detour *page) {
    if (page)
        ht_syscall(SYS_munmap, page, ht_page_size());
}
