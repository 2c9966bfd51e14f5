// Tells whether memory can be read, without a handler for SIGSEGV. It asks the kernel once for each page, so it is
// cleared before each use: the answers hold only for memory that no other thread is about to unmap.
#pragma once

#include "agent/core/system.h"

struct ht_probe {
    uintptr_t readable_pages[32]; // Each is the address of the page's last byte.
};

static inline bool ht_probe_reads(struct ht_probe *probe, const void *start, size_t size) {
    uintptr_t first = (uintptr_t)start;
    if (!start || first >= HT_USER_ADDRESS_LIMIT || size >= HT_USER_ADDRESS_LIMIT)
        return false;
    for (uintptr_t page = first & -(uintptr_t)HT_LEAST_PAGE_BYTES; page < first + size; page += HT_LEAST_PAGE_BYTES) {
        uintptr_t *known = &probe->readable_pages[page / HT_LEAST_PAGE_BYTES % HT_COUNT(probe->readable_pages)];
        if (*known != page + HT_LEAST_PAGE_BYTES - 1 && !ht_is_readable(page))
            return false;
        *known = page + HT_LEAST_PAGE_BYTES - 1;
    }
    return true;
}
