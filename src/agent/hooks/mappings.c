// Anonymous mappings. Unless it is an allocator's, each is counted in full, in whole pages, and each piece that it is
// split into is one block. No lock is held across a system call: a collector that stops the world would catch a thread
// there.
#include <errno.h>
#include <stdarg.h>
#include <sys/mman.h>

#include "agent/core/lock.h"
#include "agent/core/rlimits.h"
#include "agent/count/ranges.h"
#include "agent/hooks/adapters.h"
#include "agent/hooks/parts.h"
#include "agent/loader/next.h"
#include "agent/stacks/python.h"
#include "agent/stacks/python_jit.h"
#include "agent/threads/gate.h"

#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

struct span {
    uintptr_t start, end;
};

static struct span pages(const void *address, size_t length) {
    return (struct span){(uintptr_t)address, (uintptr_t)address + ht_round_up(length, HT_PAGE_SIZE)};
}

static bool begin(void) {
    ht_next_require();
    if (!ht_enter())
        return false;
    ht_python_watch();
    if (ht_blocks_are_wanted() && ht_lock_at(&ht_agent.ranges_lock))
        return true;
    ht_leave();
    return false;
}

static void end(void) {
    ht_unlock_at(&ht_agent.ranges_lock);
    ht_leave();
}

static void split(struct ht_range *range, uintptr_t address) {
    struct ht_range upper = *range;
    upper.start = address;
    ht_range_shorten(range, address);
    if (ht_range_insert(&upper) && range->is_heap)
        ht_count_split(&range->block);
}

// Takes the first range of this kind out of the span, and gives what lay within the span.
static bool take_piece(struct span span, bool is_heap, struct ht_range *piece) {
    struct ht_range *range = span.start < span.end ? ht_range_from(span.start, is_heap) : NULL;
    if (range && range->start < span.start) {
        split(range, span.start);
        range = ht_range_from(span.start, is_heap);
    }
    if (!range || range->start >= span.end)
        return false;
    if (range->end > span.end)
        split(range, span.end);
    *piece = *range;
    ht_range_remove(range);
    piece->block.size = piece->end - piece->start;
    if (is_heap)
        ht_count_free(piece->start, &piece->block);
    return true;
}

static void clear(struct span span) {
    struct ht_range piece;
    while (take_piece(span, true, &piece) || take_piece(span, false, &piece))
        continue;
}

static void add(struct span span, bool is_heap, const void *hook_frame) {
    struct ht_range range = {span.start, span.end, is_heap};
    if (is_heap)
        range.block = ht_count_mapping(span.start, span.end - span.start, hook_frame);
    ht_range_insert(&range);
}

// What an allocator maps is capacity: the blocks that it carves out are counted instead.
static bool is_capacity(uintptr_t caller, const void *hint, int flags) {
    return (!ht_next.is_bypassed && ht_object_holds(&ht_next.allocator, caller)) ||
           ht_is_python_capacity(caller, hint, flags);
}

// Pools are followed while the gate is closed too, since they last from one recording or measure to the next.
// Returns whether the span is a pool's. `caller` is 0 unless the span has just been mapped anonymously.
static bool update_pools(struct span span, uintptr_t caller, int flags, const void *hook_frame) {
    if (ht_tls.busy || (!caller && !ht_pools_have_ranges()))
        return false;
    bool has_entered = ht_enter();
    ht_set_guard(true);
    bool is_pools =
        caller && ht_pools_take_mapping(caller, span.start, span.end, flags, has_entered ? hook_frame : NULL);
    if (!is_pools && ht_pools_have_ranges())
        ht_pools_remove_range(span.start, span.end);
    if (has_entered)
        ht_leave();
    ht_set_guard(false);
    return is_pools;
}

// After a call has failed.
static bool has_made_room(size_t length, bool is_resize) {
    return errno == ENOMEM && ht_rlimits_make_room(length, is_resize);
}

HT_EXPORT void *mmap(void *hint, size_t length, int protection, int flags, int fd, off_t offset) {
    ht_next_require();
    void *address = ht_next.mmap(hint, length, protection, flags, fd, offset);
    if (address == MAP_FAILED && has_made_room(length, false))
        address = ht_next.mmap(hint, length, protection, flags, fd, offset);
    if (address == MAP_FAILED)
        return address;
    ht_rlimits_look();
    uintptr_t caller = (uintptr_t)__builtin_return_address(0);
    bool may_be_heap = flags & MAP_ANONYMOUS && !is_capacity(caller, hint, flags);
    bool is_pools = update_pools(pages(address, length), may_be_heap ? caller : 0, flags, HT_CALLER());
    if (!begin())
        return address;
    clear(pages(address, length));
    if (may_be_heap && !is_pools)
        add(pages(address, length), protection & PROT_WRITE, HT_CALLER());
    end();
    return address;
}

HT_EXPORT void *mmap64(void *hint, size_t length, int protection, int flags, int fd, off64_t offset)
    __attribute__((alias("mmap")));

// The kernel refuses any other span.
static bool is_valid(struct span span) {
    return span.start % HT_PAGE_SIZE == 0 && span.start < span.end && span.end <= HT_USER_ADDRESS_LIMIT;
}

HT_EXPORT int munmap(void *address, size_t length) {
    ht_next_require();
    if (is_valid(pages(address, length))) {
        update_pools(pages(address, length), 0, 0, NULL);
        if (begin()) {
            clear(pages(address, length));
            end();
        }
    }
    return ht_next.munmap(address, length);
}

// Returns a copy of the range at the start of the span, with an end of 0 if there is none.
static struct ht_range take_out(struct span span, bool stays_mapped) {
    struct ht_range taken = {0};
    if (!is_valid(span) || !begin())
        return taken;
    for (int is_heap = false; is_heap <= true; is_heap++) {
        const struct ht_range *range = ht_range_from(span.start, is_heap);
        if (range && range->start <= span.start)
            taken = *range;
    }
    if (!stays_mapped)
        clear(span);
    end();
    return taken;
}

// Like realloc, this charges the whole new range to the stack that resized it.
HT_EXPORT void *mremap(void *address, size_t old_length, size_t length, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    void *target = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(arguments, void *) : NULL;
    va_end(arguments);

    ht_next_require();
    struct span old = pages(address, old_length);
    struct ht_range taken = take_out(old, flags & MREMAP_DONTUNMAP);
    void *result = ht_next.mremap(address, old_length, length, flags, target);
    if (result == MAP_FAILED && has_made_room(length, true))
        result = ht_next.mremap(address, old_length, length, flags, target);
    if (!begin())
        return result;
    if (result != MAP_FAILED) {
        clear(pages(result, length));
        if (taken.end)
            add(pages(result, length), taken.is_heap, HT_CALLER());
    } else if (taken.end && !(flags & MREMAP_DONTUNMAP)) {
        clear(old);
        taken.start = old.start;
        taken.end = old.end;
        taken.block.size = old.end - old.start;
        if (ht_range_insert(&taken) && taken.is_heap)
            ht_count_restore(old.start, &taken.block);
    }
    end();
    return result;
}

// Opening a reservation for writing makes it heap. Only closing it altogether undoes that: memory that is made
// read-only or executable is still in use.
HT_EXPORT int mprotect(void *address, size_t length, int protection) {
    ht_next_require();
    int result = ht_next.mprotect(address, length, protection);
    if (protection & PROT_EXEC)
        ht_python_jit_note_new_code((uintptr_t)__builtin_return_address(0));
    bool opens = protection & PROT_WRITE;
    if (result && opens && has_made_room(length, true))
        result = ht_next.mprotect(address, length, protection);
    if (result || (!opens && protection != PROT_NONE) || !begin())
        return result;
    for (struct ht_range piece; take_piece(pages(address, length), !opens, &piece);)
        add((struct span){piece.start, piece.end}, opens, HT_CALLER());
    end();
    return result;
}
