// Mappings. A shared one that has a file or a System V segment is no heap, and only gets a label for the recorder.
// An anonymous one, unless it is an allocator's, is counted in full, in whole pages, and each piece that it is
// split into is one block. No lock is held across a system call: a collector that stops the world would catch a thread
// there.
#include <errno.h>
#include <stdarg.h>

#include "agent/core/lock.h"
#include "agent/core/rlimits.h"
#include "agent/count/ranges.h"
#include "agent/hooks/adapters.h"
#include "agent/hooks/parts.h"
#include "agent/loader/next.h"
#include "agent/stacks/python.h"
#include "agent/stacks/python_jit.h"
#include "agent/stacks/walker.h"
#include "agent/threads/gate.h"

#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

struct extent {
    uintptr_t start, end;
};

static struct extent pages(const void *address, size_t length) {
    return (struct extent){(uintptr_t)address, (uintptr_t)address + ht_round_up(length, ht_page_size())};
}

static bool lock_or_leave(void) {
    ht_python_watch();
    if (ht_blocks_are_wanted() && ht_lock_at(&ht_agent.ranges_lock))
        return true;
    ht_leave();
    return false;
}

static bool begin(void) {
    return ht_enter() && lock_or_leave();
}

static void end(void) {
    ht_unlock_at(&ht_agent.ranges_lock);
    ht_leave();
}

static void split(struct ht_range *range, uintptr_t address) {
    struct ht_range upper = *range;
    upper.start = address;
    ht_range_shorten(range, address);
    if (ht_range_insert(&upper) && range->kind == HT_RANGE_HEAP)
        ht_count_split(&range->block);
}

// Takes the first range of this kind out of the extent, and gives what lay within the extent.
static bool take_piece(struct extent extent, enum ht_range_kind kind, struct ht_range *piece) {
    struct ht_range *range = extent.start < extent.end ? ht_range_from(extent.start, kind) : NULL;
    if (range && range->start < extent.start) {
        split(range, extent.start);
        range = ht_range_from(extent.start, kind);
    }
    if (!range || range->start >= extent.end)
        return false;
    if (range->end > extent.end)
        split(range, extent.end);
    *piece = *range;
    ht_range_remove(range);
    piece->block.size = piece->end - piece->start;
    if (kind == HT_RANGE_HEAP)
        ht_count_free(piece->start, &piece->block);
    return true;
}

static void clear(struct extent extent) {
    struct ht_range piece;
    for (enum ht_range_kind kind = 0; kind < HT_RANGE_KIND_COUNT; kind++)
        while (take_piece(extent, kind, &piece))
            continue;
}

static void add(struct extent extent, enum ht_range_kind kind, const void *hook_frame) {
    struct ht_range range = {extent.start, extent.end, kind};
    if (kind == HT_RANGE_HEAP)
        range.block = ht_count_mapping(extent.start, extent.end - extent.start, hook_frame);
    else if (kind == HT_RANGE_LABEL)
        range.node = ht_walk(ht_tls.thread, hook_frame, ht_tls.thread->origin, ht_settings.native_frames);
    ht_range_insert(&range);
}

static enum ht_range_kind kind_of(int protection) {
    return protection & PROT_WRITE ? HT_RANGE_HEAP : HT_RANGE_RESERVED;
}

// Only a recorder reads labels.
static bool wants_labels(void) {
    return ht_agent.level && ht_settings.socket_id && !ht_settings.skips_memory && !ht_load(ht_stacks_are_off);
}

void ht_label_stack(uintptr_t start, uintptr_t top, uint32_t node) {
    if (!begin())
        return;
    struct ht_range piece;
    while (take_piece((struct extent){start, top}, HT_RANGE_LABEL, &piece))
        continue;
    if (wants_labels())
        ht_range_insert(&(struct ht_range){start, top, HT_RANGE_LABEL, node});
    end();
}

// What an allocator maps is capacity: the blocks that it carves out are counted instead.
static bool is_capacity(uintptr_t caller, const void *hint, int flags) {
    return (!ht_next.is_bypassed && ht_object_holds(&ht_next.allocator, caller)) ||
           ht_is_python_capacity(caller, hint, flags);
}

// Notes that the addresses have just been mapped, or are about to be unmapped. `caller` is 0 unless they may be heap.
// Pools are followed while the gate is closed too, since they last from one recording or measure to the next.
static void replace(struct extent extent, uintptr_t caller, int protection, int flags, const void *hook_frame) {
    if (ht_tls.is_guarded)
        return;
    bool has_entered = ht_enter();
    ht_set_guard(true);
    bool is_pools =
        caller && ht_pools_take_mapping(caller, extent.start, extent.end, flags, has_entered ? hook_frame : NULL);
    if (!is_pools && ht_pools_have_ranges())
        ht_pools_remove_range(extent.start, extent.end);
    if (has_entered && lock_or_leave()) {
        clear(extent);
        if (caller && !is_pools)
            add(extent, kind_of(protection), hook_frame);
        else if (flags & MAP_SHARED && !(flags & MAP_ANONYMOUS) && wants_labels())
            add(extent, HT_RANGE_LABEL, hook_frame);
        end();
    }
    ht_set_guard(false);
}

// After a call has failed.
static bool has_made_room(size_t length, bool is_resize) {
    return errno == ENOMEM && ht_rlimits_make_room(length, is_resize);
}

HT_EXPORT void *mmap(void *hint, size_t length, int protection, int flags, int fd, off_t offset) {
    if (ht_unlikely(ht_load(ht_agent.snapshot_step)) && ht_enter()) {
        ht_upcall_step_before_allocating();
        ht_leave();
    }
    void *address = HT_NEXT(mmap)(hint, length, protection, flags, fd, offset);
    if (address == MAP_FAILED && has_made_room(length, false))
        address = ht_next.mmap(hint, length, protection, flags, fd, offset);
    if (address == MAP_FAILED)
        return address;
    ht_rlimits_check();
    uintptr_t caller = (uintptr_t)__builtin_return_address(0);
    bool may_be_heap = flags & MAP_ANONYMOUS && !is_capacity(caller, hint, flags);
    replace(pages(address, length), may_be_heap ? caller : 0, protection, flags, HT_CALLER());
    return address;
}

HT_EXPORT void *mmap64(void *hint, size_t length, int protection, int flags, int fd, off64_t offset)
    __attribute__((alias("mmap")));

// The kernel refuses any other extent.
static bool is_valid(struct extent extent) {
    return extent.start % ht_page_size() == 0 && extent.start < extent.end && extent.end <= HT_USER_ADDRESS_LIMIT;
}

HT_EXPORT int munmap(void *address, size_t length) {
    if (ht_unlikely(ht_load(ht_agent.snapshot_step)) && ht_enter()) {
        ht_upcall_step_before_freeing(length);
        ht_leave();
    }
    if (is_valid(pages(address, length)))
        replace(pages(address, length), 0, 0, 0, NULL);
    return HT_NEXT(munmap)(address, length);
}

// Only the kernel knows a segment's size. So its label is on the first page, and the recorder extends that.
HT_EXPORT void *shmat(int id, const void *hint, int flags) {
    void *address = HT_NEXT(shmat)(id, hint, flags);
    if (address != MAP_FAILED)
        replace(pages(address, 1), 0, 0, MAP_SHARED, HT_CALLER());
    return address;
}

HT_EXPORT int shmdt(const void *address) {
    // The call fails for any other kind of mapping, so heap is left alone.
    struct ht_range piece;
    if (is_valid(pages(address, 1)) && begin()) {
        take_piece(pages(address, 1), HT_RANGE_LABEL, &piece);
        end();
    }
    return HT_NEXT(shmdt)(address);
}

// Returns a copy of the range at the start of the extent, with an end of 0 if there is none.
static struct ht_range take_out(struct extent extent, bool stays_mapped) {
    struct ht_range taken = {0};
    if (!is_valid(extent) || !begin())
        return taken;
    for (enum ht_range_kind kind = 0; kind < HT_RANGE_KIND_COUNT; kind++) {
        const struct ht_range *range = ht_range_from(extent.start, kind);
        if (range && range->start <= extent.start)
            taken = *range;
    }
    if (!stays_mapped)
        clear(extent);
    end();
    return taken;
}

// Like realloc, this charges the whole new range to the stack that resized it.
HT_EXPORT void *mremap(void *address, size_t old_length, size_t length, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    void *target = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(arguments, void *) : NULL;
    va_end(arguments);

    struct extent old = pages(address, old_length);
    struct ht_range taken = take_out(old, flags & MREMAP_DONTUNMAP);
    void *result = HT_NEXT(mremap)(address, old_length, length, flags, target);
    if (result == MAP_FAILED && has_made_room(length, true))
        result = ht_next.mremap(address, old_length, length, flags, target);
    if (!begin())
        return result;
    if (result != MAP_FAILED) {
        clear(pages(result, length));
        if (taken.end)
            add(pages(result, length), taken.kind, HT_CALLER());
    } else if (taken.end && !(flags & MREMAP_DONTUNMAP)) {
        clear(old);
        taken.start = old.start;
        taken.end = old.end;
        taken.block.size = old.end - old.start;
        if (ht_range_insert(&taken) && taken.kind == HT_RANGE_HEAP)
            ht_count_restore(old.start, &taken.block);
    }
    end();
    return result;
}

// Opening a reservation for writing makes it heap. Only closing it altogether undoes that: memory that is made
// read-only or executable is still in use.
HT_EXPORT int mprotect(void *address, size_t length, int protection) {
    int result = HT_NEXT(mprotect)(address, length, protection);
    if (protection & PROT_EXEC)
        ht_python_jit_note_new_code((uintptr_t)__builtin_return_address(0));
    bool opens = protection & PROT_WRITE;
    if (result && opens && has_made_room(length, true))
        result = ht_next.mprotect(address, length, protection);
    if (result || (!opens && protection != PROT_NONE) || !begin())
        return result;
    for (struct ht_range piece; take_piece(pages(address, length), opens ? HT_RANGE_RESERVED : HT_RANGE_HEAP, &piece);)
        add((struct extent){piece.start, piece.end}, kind_of(protection), HT_CALLER());
    end();
    return result;
}
