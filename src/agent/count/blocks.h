// The general path: counts a block in its stack's row, the peak, the event log, the reservoir and the measures, and
// takes it off again when it is freed. The caller is inside the gate.
#pragma once

#include "agent/core/rlimits.h"
#include "agent/count/block_table.h"
#include "agent/count/measures.h"
#include "agent/threads/sampler.h"

struct ht_block {
    uint32_t row; // 0 if the ledger does not have the block.
    size_t size;
    struct ht_measure_tag tag;
};

// Added to a custom allocator's addresses, which may equal those of the blocks that they are carved from.
#define HT_CUSTOM_TAG HT_USER_ADDRESS_LIMIT

HT_INLINE struct ht_tally ht_one_block(size_t size) {
    return (struct ht_tally){(int64_t)size, HT_ONE_BLOCK};
}

HT_INLINE struct ht_tally ht_negated(struct ht_tally tally) {
    return (struct ht_tally){-tally.bytes, -tally.blocks};
}

// Whether each block of the row counts as one, rather than as all that a sample stands for.
HT_INLINE bool ht_is_unweighted(union ht_row_key key) {
    return key.size_class == 0 || key.size_class == HT_SIZE_CLASS_UNSAMPLED;
}

// For mappings, which the caller remembers by itself. Restoring undoes a free, and splitting makes one mapping two.
struct ht_block ht_count_mapping(uintptr_t address, size_t size, const void *hook_frame);
void ht_count_free(uintptr_t address, const struct ht_block *block);
void ht_count_restore(uintptr_t address, const struct ht_block *block);
void ht_count_split(const struct ht_block *block);

// All that a free costs when its block was not sampled. The caller need not be inside.
HT_INLINE bool ht_block_may_be_recorded(const void *address) {
    // As a byte, which the compiler does not test on its own first.
    return ht_load(*ht_block_filter((uintptr_t)address)) | ht_load(*(const uint8_t *)&ht_agent.sees_all_frees);
}

// Does nothing for a NULL address. Returns the address. `hook_frame` is from HT_CALLER.
void *ht_block_record(void *address, size_t size, enum ht_allocator allocator, const void *hook_frame);

// For the fast path, when it has found an unweighted block's row but cannot store the block.
void *ht_block_record_in_row_and_leave(void *address, size_t size, uint32_t row);

// Call it before the allocator can hand the address to another thread.
struct ht_block ht_block_forget(const void *address);

// Undoes ht_block_forget, when a reallocation has failed.
void ht_block_restore(const void *address, const struct ht_block *block);

// The row is 0 if the ledger has no block at this address.
struct ht_block ht_block_find(const void *address);

// Looks among the measures' blocks too. The size is 0 if there is no block at this address.
struct ht_block ht_block_find_anywhere(const void *address);

// Counts a block of at most `most_bytes` as freed and allocated again under the model's stack, unless it has that one.
void ht_block_reassign(void *address, size_t most_bytes, const struct ht_block *model);

// The body of an allocating hook's slow path: makes the call and, if the request is picked, records its result.
#define HT_ALLOCATE(size, allocator, call) HT_WITH_ROOM(size, false, HT_ALLOCATE_ONCE(size, allocator, call))
#define HT_ALLOCATE_ONCE(size, allocator, call)                                                                        \
    ({                                                                                                                 \
        bool ht_is_picked = ht_enter_for(size);                                                                        \
        void *ht_result = (call);                                                                                      \
        if (ht_is_picked) {                                                                                            \
            ht_block_record(ht_result, size, allocator, HT_CALLER());                                                  \
            ht_leave();                                                                                                \
        }                                                                                                              \
        ht_result;                                                                                                     \
    })

// Evaluates a call with the layers beneath kept quiet.
#define HT_UNTRACKED(call)                                                                                             \
    ({                                                                                                                 \
        bool was_guarded = ht_guard();                                                                                 \
        void *quiet_result = (call);                                                                                   \
        ht_set_guard(was_guarded);                                                                                     \
        quiet_result;                                                                                                  \
    })

// A reallocation takes the old block off first, and then draws afresh on the whole new size.
struct ht_reallocation {
    const void *old_address;
    struct ht_block old;
    bool has_entered, is_picked;
};

HT_INLINE struct ht_reallocation ht_reallocation_begin(const void *address, size_t size) {
    if (!ht_enter()) {
        ht_sampler_passes(size);
        return (struct ht_reallocation){0};
    }
    if (ht_unlikely(ht_load(ht_agent.snapshot_step)))
        ht_upcall_step_before_allocating();
    struct ht_block old = ht_block_may_be_recorded(address) ? ht_block_forget(address) : (struct ht_block){0};
    return (struct ht_reallocation){address, old, true, ht_sampler_picks(size)};
}

// A NULL result is a failure, unless the size is 0: then the block was freed. Returns the result.
HT_INLINE void *ht_reallocation_end(const struct ht_reallocation *reallocation, void *result, size_t size,
                                    enum ht_allocator allocator, const void *hook_frame) {
    if (!reallocation->has_entered)
        return result;
    if (ht_unlikely(!result && size))
        ht_block_restore(reallocation->old_address, &reallocation->old);
    else if (reallocation->is_picked)
        ht_block_record(result, size, allocator, hook_frame);
    ht_leave();
    return result;
}

// The body of a reallocating hook's slow path. `call` may use `reallocation`.
#define HT_REALLOCATE(address, size, allocator, call)                                                                  \
    HT_WITH_ROOM(size, true, ({                                                                                        \
                     struct ht_reallocation reallocation = ht_reallocation_begin(address, size);                       \
                     ht_reallocation_end(&reallocation, (call), size, allocator, HT_CALLER());                         \
                 }))

// A reallocation whose call is made outside the gate, because it may throw or wait for a thread that stops recording.
struct ht_resizing {
    const void *address;
    struct ht_block old;
    uint32_t recording_number;
};

// Counts the old block as freed.
static inline struct ht_resizing ht_resizing_begin(const void *address) {
    struct ht_resizing resizing = {address};
    if (address && ht_block_may_be_recorded(address) && ht_enter()) {
        resizing.old = ht_block_forget(address);
        resizing.recording_number = ht_agent.recording_number;
        ht_leave();
    }
    return resizing;
}

// After the call has failed. The block's row means nothing once its recording has ended.
static inline void ht_resizing_undo(struct ht_resizing *resizing) {
    if (!ht_enter())
        return;
    if (!ht_agent.level || resizing->recording_number != ht_agent.recording_number)
        resizing->old.row = 0;
    ht_block_restore(resizing->address, &resizing->old);
    ht_leave();
}

// The first half of a freeing hook's slow path. The caller need not be inside.
void ht_block_note_free(const void *address);
