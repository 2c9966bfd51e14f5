#include "agent/stacks/row_cache.h"

#include "agent/core/hash_cache.h"
#include "agent/core/lock.h"

enum { MOST_HASHES = 512 << 10 };

static struct ht_hash_cache rows;

bool ht_row_cache_start(void) {
    return ht_hash_cache_init(&rows, MOST_HASHES);
}

static HT_NOINLINE uint32_t find_row(struct ht_thread *thread, const struct ht_row_request *request, uint64_t hash) {
    union ht_row_key key = request->key;
    key.word |= ht_walker_node(thread, request->hook_frame, request->work, thread->base, ht_settings.native_frames,
                               request->has_python, request->has_native);
    uint32_t row = ht_row_for(key);
    ht_hash_cache_put(&rows, hash, row);
    return row;
}

uint32_t ht_row_by_hash(struct ht_thread *thread, const struct ht_row_request *request, uint64_t hash) {
    uint64_t mixed = ht_hash_word(hash ^ hash >> 32);
    mixed ^= mixed >> 32;
    uint32_t row = ht_hash_cache_get(&rows, mixed);
    if (ht_unlikely(!row))
        row = find_row(thread, request, mixed);
    thread->walker->last_rows[request->key.allocator] = (struct ht_last_row){hash, row};
    return row;
}

uint32_t ht_row_for_stack(struct ht_thread *thread, const void *hook_frame, union ht_row_key key) {
    struct ht_walker *walker = ht_walker_begin(thread);
    if (ht_unlikely(!walker))
        return 0;
    if (thread->holds_walker && ht_load(thread->has_right_slot) && ht_lock()) {
        ht_store(thread->ready_walker, thread->has_right_slot ? walker : NULL);
        ht_unlock();
    }
    bool has_python = ht_python_stack_update(&walker->python, thread, false);
    uint32_t row = ht_row_by_walker(thread, walker, hook_frame, key, has_python);
    ht_walker_end(thread);
    return row;
}
