#include "agent/stacks/submitters.h"

#include "agent/core/lock.h"
#include "agent/core/word_table.h"
#include "agent/stacks/walker.h"
#include "agent/store/stack_table.h"

// Work that submits its own successor would otherwise make ever deeper stacks.
enum { MOST_DEPTH = 3 };

enum { MOST_WAITING = 1 << 18, KEPT_CAPACITY = 4096 };

struct waiting {
    uint64_t item;
    const void *queue;
    struct ht_submitter submitter;
};

static struct ht_word_table waiting; // Under the lock.
static uint16_t tables;

void ht_submitters_start(void) {
    waiting = (struct ht_word_table){sizeof(struct waiting)};
    tables++;
    ht_own_work.submitter = (struct ht_submitter){0};
}

struct ht_submitter ht_submitter_here(struct ht_thread *thread, const char *marker) {
    ht_python_watch();
    if (ht_load(ht_stacks_are_off))
        return (struct ht_submitter){0};
    const struct ht_submitter own = ht_own_work.submitter;
    union ht_work work = ht_work_now(thread, true);
    union ht_tag_sets tags = work.tags.word || !work.submitter ? work.tags : own.tags;
    bool starts_afresh = !work.submitter || own.depth >= MOST_DEPTH;
    if (starts_afresh)
        work = (union ht_work){{0, tags}};
    uint32_t node = ht_walk_for(thread, NULL, work, 0, HT_NATIVE_NEVER);
    if (!node || !ht_lock())
        return (struct ht_submitter){0};
    node = ht_node_intern(node, ht_marker_intern(marker));
    ht_unlock();
    ht_store(ht_python.has_work, true);
    return (struct ht_submitter){node, tags, tables, starts_afresh ? 1 : own.depth + 1};
}

void ht_submitter_leave(const void *item, const void *queue, struct ht_submitter submitter) {
    if (!ht_lock())
        return;
    struct waiting *entry = waiting.count < MOST_WAITING ? ht_word_table_insert(&waiting, (uintptr_t)item)
                                                         : ht_word_table_find(&waiting, (uintptr_t)item);
    if (entry)
        *entry = (struct waiting){(uintptr_t)item, queue, submitter};
    ht_unlock();
}

struct ht_submitter ht_submitter_take(const void *item, const void *queue) {
    struct ht_submitter submitter = {0};
    if (!ht_lock())
        return submitter;
    struct waiting *entry = ht_word_table_find(&waiting, (uintptr_t)item);
    if (entry) {
        submitter = entry->queue == queue ? entry->submitter : submitter;
        ht_word_table_remove(&waiting, entry);
    }
    if (!waiting.count && waiting.capacity > KEPT_CAPACITY)
        ht_word_table_clear(&waiting);
    ht_unlock();
    return submitter;
}

void ht_submitter_adopt(struct ht_submitter submitter) {
    ht_own_work.submitter = submitter.tables == tables ? submitter : (struct ht_submitter){0};
}
