#include "agent/stacks/row_cache.h"

#include "agent/core/hash_cache.h"
#include "agent/core/lock.h"
#include "agent/core/pages.h"

// Fingerprints go out of date whenever a code object dies, so a larger cache would hold little but old ones.
enum { MOST_FINGERPRINTS = 128 << 10, MOST_LINE_HASHES = 512 << 10 };

// A recursion with two calls on one line may have more fingerprints than the cache holds, and then they only cost time.
// If over 3/4 of a probation's lookups miss, the thread backs off: it fingerprints no deep stack for 2M lookups.
enum { PROBATION_LOOKUPS = MOST_FINGERPRINTS, MOST_MISSES = PROBATION_LOOKUPS * 3 / 4, BACK_OFF_LOOKUPS = 2 << 20 };

static struct ht_hash_cache rows_by_lines, rows_by_fingerprint;

bool ht_row_caches_start(void) {
    return ht_hash_cache_init(&rows_by_lines, MOST_LINE_HASHES) &&
           ht_hash_cache_init(&rows_by_fingerprint, MOST_FINGERPRINTS);
}

static HT_COLD void begin_probation_or_back_off(struct ht_row_cache *cache) {
    bool backs_off = cache->prefix.limit && cache->misses > MOST_MISSES;
    cache->prefix.limit = backs_off ? 0 : 2 * ht_settings.depth; // Each frame may have a shim beneath it.
    cache->lookups_left = backs_off ? BACK_OFF_LOOKUPS : PROBATION_LOOKUPS;
    cache->misses = 0;
}

// For a thread that has just taken its walker, or changed its slot.
static HT_COLD void reset_cache(struct ht_thread *thread) {
    struct ht_walker *walker = thread->walker;
    struct ht_row_cache *cache = walker->row_cache ? walker->row_cache : ht_pages_take(sizeof *cache);
    walker->row_cache = cache;
    if (!cache || !ht_lock())
        return;
    cache->seed = ht_hash_mix(ht_hash_mix(ht_agent.recording_number) + ht_pair(thread->origin, thread->slot));
    cache->prefix.entries->frame = NULL; // A jump out of a hook may have left the prefix half written.
    cache->misses = 0;
    begin_probation_or_back_off(cache);
    for (size_t i = 0; i < HT_ALLOCATOR_COUNT; i++)
        cache->last[i].fingerprint = ~cache->seed;
    ht_store(thread->row_cache, thread->has_right_slot ? cache : NULL);
    ht_unlock();
}

HT_NOINLINE uint32_t ht_row_by_lines(struct ht_thread *thread, const void *hook_frame, union ht_row_key key,
                                     uint64_t native_hash) {
    struct ht_walker *walker = ht_walker_begin(thread);
    if (ht_unlikely(!walker))
        return 0;
    if (ht_unlikely(!ht_load(thread->row_cache)) && thread->holds_walker && ht_load(thread->has_right_slot))
        reset_cache(thread);
    bool has_python = ht_walker_read_python(thread, false);
    if (!native_hash && ht_wants_native_frames(ht_settings.native_frames, has_python))
        native_hash = ht_native_stack_hash(&walker->native, thread, hook_frame);
    union ht_work work = ht_work_now(thread, has_python);
    uint64_t hash = ht_hash_word(key.word + (has_python ? ht_path_hash(&walker->python.path) : thread->base));
    if (ht_unlikely(work.word))
        hash += ht_hash_mix(work.word);
    hash = ht_hash_word((hash ^ hash >> 32) + native_hash);
    hash ^= hash >> 32;
    uint32_t row = ht_hash_cache_get(&rows_by_lines, hash);
    if (ht_unlikely(!row)) {
        key.node = ht_walker_node(thread, hook_frame, work, thread->base, ht_settings.native_frames, has_python);
        row = ht_row_for(key);
        ht_hash_cache_put(&rows_by_lines, hash, row);
    }
    ht_walker_end(thread);
    return row;
}

uint32_t ht_row_by_fingerprint(struct ht_thread *thread, struct ht_row_cache *cache, const void *hook_frame,
                               enum ht_allocator allocator, uint64_t fingerprint, uint64_t native_hash) {
    if (ht_unlikely(!--cache->lookups_left))
        begin_probation_or_back_off(cache);
    if (ht_unlikely(!fingerprint))
        return ht_row_by_lines(thread, hook_frame, ht_row_key(0, thread->slot, allocator, 0), native_hash);
    uint64_t hash = ht_hash_word(ht_hash_word(fingerprint) + allocator);
    hash ^= hash >> 32;
    uint32_t row = ht_hash_cache_get(&rows_by_fingerprint, hash);
    if (ht_unlikely(!row)) {
        cache->misses++;
        row = ht_row_by_lines(thread, hook_frame, ht_row_key(0, thread->slot, allocator, 0), native_hash);
        ht_hash_cache_put(&rows_by_fingerprint, hash, row);
    }
    cache->last[allocator].fingerprint = fingerprint;
    return cache->last[allocator].row = row;
}
