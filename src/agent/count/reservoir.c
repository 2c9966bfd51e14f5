#include "agent/count/reservoir.h"

#include "agent/core/lock.h"
#include "agent/core/pages.h"
#include "agent/core/system.h"
#include "agent/stacks/walker.h"
#include "agent/store/stack_table.h"
#include "agent/threads/sampler.h"

// Under the lock.
static struct ht_top_k samples;
static uint64_t drained_allocations;

static uint64_t threshold;

void ht_reservoir_start(void) {
    samples = (struct ht_top_k){0};
}

static uint64_t begin_anew(void) {
    uint64_t before = drained_allocations;
    drained_allocations = 0;
    for (const struct ht_thread *thread = ht_threads(); thread; thread = thread->next)
        drained_allocations += ht_load(thread->allocations);
    samples.count = 0;
    ht_store(threshold, UINT64_MAX);
    return drained_allocations - before;
}

bool ht_reservoir_open(size_t capacity) {
    ht_pages_unmap_scratch(samples.items, samples.capacity * sizeof *samples.items);
    samples.items = capacity ? ht_pages_map_scratch(capacity * sizeof *samples.items) : NULL;
    samples.capacity = samples.items ? capacity : 0;
    begin_anew();
    return samples.capacity == capacity;
}

void ht_reservoir_offer(size_t size, enum ht_allocator allocator, uint32_t node, const void *hook_frame) {
    struct ht_thread *thread = ht_tls.thread;
    uint64_t key = ht_sampler_random();
    if (key >= ht_load(threshold)) {
        ht_store(thread->allocations, thread->allocations + 1);
        return;
    }
    if (!node)
        node = ht_load(ht_stacks_are_off) ? ht_markers.off_node
                                          : ht_walk(thread, hook_frame, thread->base, ht_settings.native_frames);
    struct ht_top_k_item sample = {key, size, node, allocator, ht_own_tid()};
    if (!ht_lock())
        return;
    // Counted under the lock, so that a drain never has more samples than allocations.
    ht_store(thread->allocations, thread->allocations + 1);
    ht_top_k_offer(&samples, sample);
    if (samples.count == samples.capacity)
        ht_store(threshold, samples.items[0].key);
    ht_unlock();
}

uint64_t ht_reservoir_drain(size_t most, void take(void *context, const struct ht_top_k_item *sample), void *context) {
    while (samples.count > most)
        ht_top_k_pop(&samples);
    for (size_t i = 0; i < samples.count; i++)
        take(context, &samples.items[i]);
    return begin_anew();
}
