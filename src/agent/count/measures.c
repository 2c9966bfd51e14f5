#include "agent/count/measures.h"

#include "agent/core/lock.h"
#include "agent/count/pools.h"
#include "agent/stacks/walker.h"
#include "agent/store/stack_table.h"
#include "heaptide.h"

struct measured_block {
    uint64_t address, size;
    struct ht_measure_tag tag;
};

// Under the measures' lock.
static struct heaptide_measure *running;
static struct ht_word_table blocks;
static uint32_t generation;
static uint32_t native_measures; // How many running measures want native frames. Read without the lock.

void ht_measures_start(void) {
    running = NULL;
    native_measures = 0;
    blocks = (struct ht_word_table){sizeof(struct measured_block)};
}

static void count_in(struct heaptide_measure *measure, uint32_t node, struct ht_tally change, bool is_new) {
    struct ht_measured_stack *stack = ht_word_table_insert(&measure->stacks, (uint64_t)node + 1);
    measure->is_incomplete |= !stack;
    if (!stack)
        return;
    stack->saved = stack->epoch == measure->peak.bytes ? stack->saved : stack->live;
    stack->epoch = measure->peak.bytes;
    stack->live = ht_tally_plus(stack->live, change);
    measure->live = ht_tally_plus(measure->live, change);
    measure->peak = measure->live.bytes > measure->peak.bytes ? measure->live : measure->peak;
    if (is_new) {
        stack->total = ht_tally_plus(stack->total, change);
        measure->total = ht_tally_plus(measure->total, change);
    }
}

// The pages that an unseen pool has gained were needed at some moment, so they count towards the peak. They may be free
// by now, so they are no part of the end.
static void count_unseen_pool(struct heaptide_measure *measure, size_t pool) {
    char words[HT_POOL_WORDS_BYTES];
    int64_t bytes = ht_pool_unseen_bytes(pool) - measure->pool_bytes[pool];
    if (bytes <= 0 || !ht_lock())
        return;
    ht_pool_name(pool, words);
    uint32_t node = ht_node_intern(0, ht_marker_intern(words));
    ht_unlock();
    if (ht_lock_at(&ht_agent.measures_lock)) {
        count_in(measure, node, (struct ht_tally){bytes, HT_ONE_BLOCK}, true);
        count_in(measure, node, (struct ht_tally){-bytes, -HT_ONE_BLOCK}, false);
        ht_unlock_at(&ht_agent.measures_lock);
    }
}

void ht_measure_note_pools(struct heaptide_measure *measure) {
    for (size_t pool = 0; !measure->thread && pool < HT_MOST_POOLS; pool++)
        measure->pool_bytes[pool] = ht_pool_unseen_bytes(pool);
}

bool ht_measure_begin(struct heaptide_measure *measure) {
    if (!ht_lock_at(&ht_agent.measures_lock))
        return false;
    measure->pid = ht_agent.pid;
    measure->generation = ++generation;
    measure->stacks.record_size = sizeof(struct ht_measured_stack);
    measure->is_running = true;
    measure->next = running;
    running = measure;
    ht_store(native_measures, native_measures + measure->has_native_frames);
    ht_store(ht_agent.slow_flags, ht_agent.slow_flags | HT_SLOW_MEASURES);
    ht_unlock_at(&ht_agent.measures_lock);
    return true;
}

bool ht_measure_end(struct heaptide_measure *measure) {
    for (size_t pool = 0; !measure->thread && pool < HT_MOST_POOLS; pool++)
        count_unseen_pool(measure, pool);
    if (!ht_lock_at(&ht_agent.measures_lock))
        return false;
    struct heaptide_measure **link = &running;
    while (*link != measure)
        link = &(*link)->next;
    *link = measure->next;
    measure->is_running = false;
    ht_store(native_measures, native_measures - measure->has_native_frames);
    if (!running) {
        ht_store(ht_agent.slow_flags, ht_agent.slow_flags & (uint8_t)~HT_SLOW_MEASURES);
        ht_word_table_clear(&blocks);
    }
    ht_unlock_at(&ht_agent.measures_lock);
    return true;
}

static bool belongs_to(const struct heaptide_measure *measure, struct ht_measure_tag tag) {
    return tag.generation >= measure->generation && (!measure->thread || measure->thread == tag.thread) &&
           !(measure->ignored_file && tag.node && ht_node_frame(tag.node)->file == measure->ignored_file);
}

size_t ht_measure_list_blocks(const struct heaptide_measure *measure, struct heaptide_extent *list, size_t capacity) {
    size_t found = 0;
    if (!ht_lock_at(&ht_agent.measures_lock))
        return 0;
    for (size_t at = 0; measure->is_running && at < blocks.capacity; at++) {
        const struct measured_block *block = ht_word_table_at(&blocks, at);
        if (block->address && belongs_to(measure, block->tag) && found++ < capacity)
            list[found - 1] = (struct heaptide_extent){block->address, block->size};
    }
    ht_unlock_at(&ht_agent.measures_lock);
    return found;
}

static void count(struct ht_measure_tag tag, struct ht_tally change, bool is_new) {
    for (struct heaptide_measure *measure = running; measure; measure = measure->next)
        if (belongs_to(measure, tag))
            count_in(measure, measure->has_native_frames ? tag.native_node : tag.node, change, is_new);
}

static void remember(uintptr_t address, size_t size, struct ht_measure_tag tag) {
    struct measured_block *block = running ? ht_word_table_insert(&blocks, address) : NULL;
    for (struct heaptide_measure *measure = running; !block && measure; measure = measure->next)
        measure->is_incomplete = true;
    if (block)
        *block = (struct measured_block){address, size, tag};
}

struct ht_measure_tag ht_measures_add(uintptr_t address, size_t size, const void *hook_frame) {
    struct ht_thread *thread = ht_tls.thread;
    struct ht_measure_tag tag = {thread->serial,
                                 .node = ht_walk(thread, hook_frame, thread->base, HT_NATIVE_WITHOUT_PYTHON)};
    tag.native_node =
        ht_load(native_measures) ? ht_walk(thread, hook_frame, thread->origin, HT_NATIVE_ALWAYS) : tag.node;
    if (!ht_lock_at(&ht_agent.measures_lock))
        return tag;
    tag.generation = generation;
    count(tag, (struct ht_tally){(int64_t)size, HT_ONE_BLOCK}, true);
    if (address)
        remember(address, size, tag);
    ht_unlock_at(&ht_agent.measures_lock);
    return tag;
}

struct ht_measure_tag ht_measures_take(uintptr_t address, size_t *size) {
    struct ht_measure_tag tag = {0};
    if (!ht_lock_at(&ht_agent.measures_lock))
        return tag;
    struct measured_block *block = ht_word_table_find(&blocks, address);
    if (block) {
        tag = block->tag;
        *size = block->size;
        ht_word_table_remove(&blocks, block);
    }
    ht_unlock_at(&ht_agent.measures_lock);
    return tag;
}

void ht_measures_remember(uintptr_t address, size_t size, struct ht_measure_tag tag) {
    if (ht_lock_at(&ht_agent.measures_lock)) {
        remember(address, size, tag);
        ht_unlock_at(&ht_agent.measures_lock);
    }
}

void ht_measures_change(struct ht_measure_tag tag, struct ht_tally change) {
    if (tag.generation && ht_lock_at(&ht_agent.measures_lock)) {
        count(tag, change, false);
        ht_unlock_at(&ht_agent.measures_lock);
    }
}
