// Patches the first instructions of an object's functions, so that even direct calls reach a hook. No thread may be
// running the object's code, so this is only for an object whose constructors have yet to run.
#pragma once

#include "arch/arch.h"
#include "arch/detours.h"

enum { HT_MOST_DETOURS = HT_LEAST_PAGE_BYTES / sizeof(struct ht_detour) };

struct ht_detours {
    struct ht_detour *page;
    uintptr_t start, end; // Of the pages that have the functions.
};

// Makes room for a detour of each function, and lets their code be written. Returns false, leaving nothing to close,
// unless every one of them can then be set.
bool ht_detours_open(struct ht_detours *detours, const uintptr_t *functions, size_t count);

// What a hook calls in place of the function with this index.
static inline uintptr_t ht_detours_original(const struct ht_detours *detours, size_t index) {
    return (uintptr_t)&detours->page[index].way_on;
}

void ht_detours_set(const struct ht_detours *detours, size_t index, uintptr_t function, uintptr_t hook);
void ht_detours_close(const struct ht_detours *detours);

// For a page that no function leads to any more, or NULL.
void ht_detours_unmap(struct ht_detour *page);
