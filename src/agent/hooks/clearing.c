// While snapshots are taken, a new block is cleared before the program gets it. A snapshot takes any word for a
// pointer, and what an earlier block had left there would hide leaks and tie unrelated holders together. Clearing at
// the free instead would change what a program with a use after free does.
//
// These functions go between the hooks and the allocator, so that they cost nothing otherwise.
#include "agent/core/fence.h"
#include "agent/hooks/parts.h"
#include "agent/loader/objects.h"

// A larger block is mostly fresh from the kernel, or is filled at once.
enum { LARGEST_CLEARED = 256 << 10, PIECE_BYTES = 1024 };

static struct ht_malloc_family beneath;
static size_t (*usable_size)(void *block);

// Writing zeros over zeros would make an untouched page resident.
static void *cleared(void *block, size_t from, size_t size) {
    static const char zeros[PIECE_BYTES];
    for (size_t at = from; block && at < size && size - from <= LARGEST_CLEARED; at += PIECE_BYTES) {
        size_t length = ht_min(size - at, (size_t)PIECE_BYTES);
        __asm__("" : "+r"(length)); // Knowing the bound, GCC would use a string instruction, which is slow to start.
        if (size <= PIECE_BYTES || memcmp((char *)block + at, zeros, length) != 0)
            memset((char *)block + at, 0, length);
    }
    return block;
}

static void *clearing_malloc(size_t size) {
    return cleared(beneath.malloc(size), 0, size);
}

static void *clearing_realloc(void *block, size_t size) {
    if (!block)
        return cleared(beneath.realloc(NULL, size), 0, size);
    size_t kept_bytes = usable_size ? usable_size(block) : size;
    return cleared(beneath.realloc(block, size), kept_bytes, size);
}

static void *clearing_memalign(size_t alignment, size_t size) {
    return cleared(beneath.memalign(alignment, size), 0, size);
}

static void *clearing_aligned_alloc(size_t alignment, size_t size) {
    return cleared(beneath.aligned_alloc(alignment, size), 0, size);
}

static int clearing_posix_memalign(void **result, size_t alignment, size_t size) {
    int error = beneath.posix_memalign(result, alignment, size);
    cleared(error ? NULL : *result, 0, size);
    return error;
}

void ht_clear_new_blocks(bool on) {
    if (on == (ht_next.heap.malloc == clearing_malloc))
        return;
    if (on) {
        struct ht_object allocator = {0};
        ht_object_at((uintptr_t)ht_next.heap.realloc, &allocator);
        usable_size = ht_address_in(allocator.map, "malloc_usable_size");
        beneath = ht_next.heap;
        ht_fence_before_hooking();
    }
    // Release, with the dependent call of any thread's hook: `beneath` is there.
#define SWITCH(name) ht_release(ht_next.heap.name, on ? clearing_##name : beneath.name)
    SWITCH(malloc);
    SWITCH(realloc);
    SWITCH(memalign);
    SWITCH(aligned_alloc);
    SWITCH(posix_memalign);
}
