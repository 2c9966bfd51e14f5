#include "agent/stacks/row_cache.h"

#include "agent/core/hash_cache.h"
#include "agent/stacks/walker.h"
#include "agent/store/rows.h"

// Prints go out of date whenever a code object dies, so a larger memo would hold little but old ones.
enum { MOST_PRINTS = 128 << 10 };

// A recursion with two calls on one line may have more prints than the memo holds, and then they only cost time. After
// a trial in which most were missed, the thread takes none of deep stacks for a while.
enum { TRIAL_SEARCHES = MOST_PRINTS, MOST_MISSES = TRIAL_SEARCHES * 3 / 4, RESTING_SEARCHES = 16 * TRIAL_SEARCHES };

static struct ht_hash_cache rows_by_print;

static HT_COLD void begin_trial_or_rest(struct ht_recent_rows *recent) {
    bool rests = recent->trunk.limit && recent->misses > MOST_MISSES;
    recent->trunk.limit = rests ? 0 : 2 * ht_settings.depth; // Each frame may have a shim beneath it.
    recent->searches_left = rests ? RESTING_SEARCHES : TRIAL_SEARCHES;
    recent->misses = 0;
}

bool ht_recent_rows_start(void) {
    return ht_hash_cache_init(&rows_by_print, MOST_PRINTS);
}

void ht_recent_rows_reset(struct ht_recent_rows *recent, const struct ht_thread *thread,
                          struct ht_native_stack *native) {
    recent->seed = ht_hash_mix(ht_hash_mix(ht_agent.recording_number) + ht_pair(thread->origin, thread->slot));
    recent->native = native;
    recent->misses = 0;
    begin_trial_or_rest(recent);
    for (size_t i = 0; i < HT_ALLOCATOR_COUNT; i++)
        recent->last[i].print = ~recent->seed;
}

static HT_NOINLINE uint32_t learn(struct ht_thread *thread, const void *hook_frame, enum ht_allocator allocator,
                                  uint64_t hash, uint64_t native_hash) {
    uint32_t row = ht_walk_to_row(thread, hook_frame, ht_row_key(0, thread->slot, allocator, 0), native_hash);
    if (hash)
        ht_hash_cache_put(&rows_by_print, hash, row);
    return row;
}

uint32_t ht_recent_rows_search(struct ht_thread *thread, struct ht_recent_rows *recent, const void *hook_frame,
                               enum ht_allocator allocator, uint64_t print, uint64_t native_hash) {
    if (ht_unlikely(!--recent->searches_left))
        begin_trial_or_rest(recent);
    if (ht_unlikely(!print))
        return learn(thread, hook_frame, allocator, 0, native_hash);
    uint64_t hash = ht_hash_word(ht_hash_word(print) + allocator);
    hash ^= hash >> 32;
    uint32_t row = ht_hash_cache_get(&rows_by_print, hash);
    if (ht_unlikely(!row)) {
        recent->misses++;
        row = learn(thread, hook_frame, allocator, hash, native_hash);
    }
    recent->last[allocator].print = print;
    return recent->last[allocator].row = row;
}
