#include "api/sized.h"

#include "agent/count/blocks.h"
#include "api/api.h"

// A guarded thread's block is not counted, so its free must not be. It is in the block table as a custom block would
// be, of which the crate has none, with this in place of a row.
enum { UNCOUNTED = 1 };

HT_INLINE bool is_on(void) {
    return ht_load(ht_agent.slow_flags) & HT_SLOW_SIZED;
}

void ht_sized_begin(void) {
    HT_OUTSIDE_CALL();
    HT_HOLD_SESSION();
    if (!ht_session.is_recording || ht_settings.socket_id || ht_agent.level != HT_LEVEL_COUNT || !ht_gate_close())
        return;
    ht_agent.slow_flags |= HT_SLOW_SIZED;
    ht_session_apply();
}

struct ht_tally ht_sized_total(void) {
    struct ht_tally sum = {0};
    for (const struct ht_thread *thread = ht_threads(); thread; thread = thread->next)
        sum = ht_tally_plus(sum, (struct ht_tally){ht_load(thread->sized.bytes), ht_load(thread->sized.blocks)});
    return sum;
}

// The rest of a scope inside the gate, even on a thread that is guarded.
struct visit {
    bool was_guarded, was_inside, is_inside;
};

static struct visit begin_visit(void) {
    struct visit visit = {ht_tls.is_guarded, ht_is_inside()};
    ht_set_guard(visit.was_inside);
    visit.is_inside = visit.was_inside || ht_enter();
    return visit;
}

static void end_visit(const struct visit *visit) {
    if (visit->is_inside && !visit->was_inside)
        ht_leave();
    ht_set_guard(visit->was_guarded);
}

#define VISIT(name) __attribute__((cleanup(end_visit))) const struct visit name = begin_visit()

HT_INLINE void add_to_total(struct ht_thread *thread, size_t size) {
    ht_add_alone(&thread->sized.bytes, (int64_t)size);
    ht_add_alone(&thread->sized.blocks, HT_ONE_BLOCK);
}

static HT_NOINLINE void *count_slowly(void *block, size_t size, bool is_drawn) {
    VISIT(visit);
    if (!block || !visit.is_inside)
        return block;
    if (visit.was_guarded) {
        ht_block_table_put((uintptr_t)block | HT_CUSTOM_TAG, UNCOUNTED, size);
    } else if (!is_drawn && ht_sampler_picks(size) && ht_tls.is_sampled) {
        ht_block_record(block, size, HT_ALLOCATOR_MALLOC, HT_CALLER());
    } else {
        add_to_total(ht_tls.thread, size);
        ht_peak_add(&ht_tls.thread->counter, ht_one_block(size));
    }
    return block;
}

// A thread's record stays mapped whatever becomes of the recording, so its counters need no gate.
HT_INLINE void *count(void *block, size_t size, bool is_guarded) {
    struct ht_thread *thread = ht_tls.thread;
    if (ht_unlikely(is_guarded || !block || !thread || !ht_sampler_counts_down(size, 0)))
        return count_slowly(block, size, false);
    if (ht_unlikely(!ht_peak_adds_alone(&thread->counter, ht_one_block(size))))
        return count_slowly(block, size, true);
    add_to_total(thread, size);
    return block;
}

void *ht_sized_alloc(heaptide_allocating_call *call, void *context, size_t size) {
    if (ht_unlikely(!is_on()))
        return heaptide_wrap_alloc(call, context, size);
    bool was_guarded = ht_guard();
    void *block = call(context);
    ht_set_guard(was_guarded);
    return count(block, size, was_guarded);
}

// Returns the block's record, which has the row UNCOUNTED if it was not counted, or 0 if it was not sampled.
static HT_NOINLINE struct ht_block take_off_slowly(const void *address, size_t size) {
    VISIT(visit);
    struct ht_block block = {0};
    if (visit.is_inside && ht_block_table_may_hold((uintptr_t)address)) {
        block.row = ht_block_table_find((uintptr_t)address | HT_CUSTOM_TAG, &block.size, true);
        block = block.row ? block : ht_block_forget(address);
    }
    if (visit.is_inside && !block.row)
        ht_peak_subtract(&ht_tls.thread->counter, ht_one_block(size));
    return block;
}

HT_INLINE bool takes_off_quickly(const void *address, size_t size) {
    struct ht_thread *thread = ht_tls.thread;
    return ht_likely(thread && !ht_block_table_may_hold((uintptr_t)address)) &&
           ht_peak_subtracts_alone(&thread->counter, ht_one_block(size));
}

static HT_NOINLINE void free_slowly(const void *address, size_t size) {
    if (is_on())
        take_off_slowly(address, size);
    else
        heaptide_wrap_free(address);
}

void ht_sized_free(const void *address, size_t size) {
    if (ht_unlikely(!is_on() || !takes_off_quickly(address, size)))
        free_slowly(address, size);
}

static HT_COLD void put_back(const void *address, size_t size, struct ht_block block) {
    VISIT(visit);
    if (visit.is_inside && block.row == UNCOUNTED)
        ht_block_table_put((uintptr_t)address | HT_CUSTOM_TAG, UNCOUNTED, size);
    else if (visit.is_inside && block.row)
        ht_block_restore(address, &block);
    else if (visit.is_inside)
        ht_peak_add(&ht_tls.thread->counter, ht_one_block(size));
}

void *ht_sized_realloc(heaptide_allocating_call *call, void *context, const void *old, size_t old_size, size_t size) {
    if (ht_unlikely(!is_on()))
        return heaptide_wrap_realloc(call, context, old, size);
    struct ht_block record = takes_off_quickly(old, old_size) ? (struct ht_block){0} : take_off_slowly(old, old_size);
    void *block = HT_UNTRACKED(call(context));
    if (ht_unlikely(!block))
        put_back(old, old_size, record);
    return count(block, size, ht_tls.is_guarded);
}
