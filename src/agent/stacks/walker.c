#include "agent/stacks/walker.h"

#include "agent/core/hash_cache.h"
#include "agent/core/lock.h"
#include "agent/core/pages.h"
#include "agent/stacks/interpreter_code.h"
#include "agent/stacks/native_stack.h"
#include "agent/stacks/python_stack.h"
#include "agent/stacks/row_cache.h"
#include "agent/store/rows.h"

struct ht_walker {
    const struct ht_thread *taker;
    struct ht_recent_rows *recent; // NULL until a thread holds it.
    struct ht_python_stack python;
    struct ht_native_stack native;
    struct ht_path merged;
    struct ht_walker *next;
};

static struct ht_walker *walkers;
static size_t walker_depth;
static struct ht_hash_cache rows_by_lines;

static void make_room_for_depth(void) {
    for (walker_depth = ht_max(walker_depth, 64); walker_depth < ht_settings.depth; walker_depth *= 2)
        walkers = NULL;
}

bool ht_walkers_start(void) {
    ht_native_stacks_start();
    walkers = NULL;
    make_room_for_depth();
    return ht_hash_cache_init(&rows_by_lines, 512 << 10) && ht_recent_rows_start();
}

void ht_walkers_reset(void) {
    for (struct ht_thread *thread = ht_threads(); thread; thread = thread->next)
        ht_upcall_release_walker(thread);
    ht_cache_drop_all(&ht_objects.sites); // And with them the known stacks, which may be too deep now.
    make_room_for_depth();
}

static struct ht_walker *create_walker(const struct ht_thread *thread) {
    size_t depth = walker_depth + 2;
#define TAKE(array, count) ((array) = ht_pages_take((count) * sizeof *(array)))
    struct ht_walker *walker = ht_pages_take(sizeof *walker);
    if (!walker)
        return NULL;
    TAKE(walker->python.path.steps, depth);
    TAKE(walker->python.keys, depth);
    TAKE(walker->python.fresh, depth);
    TAKE(walker->native.path.steps, depth);
    TAKE(walker->native.calls, depth);
    TAKE(walker->native.fresh, depth);
    TAKE(walker->native.proofs, HT_PROOFS_PER_CALL * depth);
    TAKE(walker->merged.steps, 2 * depth);
    if (ht_load(ht_agent.is_abandoned))
        return NULL;
    walker->python.path.steps++;
    walker->native.path.steps++;
    walker->taker = thread;
    walker->next = ht_acquire(walkers);
    while (!ht_compare_exchange(walkers, &walker->next, walker))
        continue;
    return walker;
}

static bool try_to_take(struct ht_walker *walker, const struct ht_thread *thread) {
    const struct ht_thread *nobody = NULL;
    return !ht_load(walker->taker) && ht_compare_exchange(walker->taker, &nobody, thread);
}

static HT_NOINLINE struct ht_walker *take_walker(const struct ht_thread *thread) {
    if (thread->walker && try_to_take(thread->walker, thread))
        return thread->walker;
    for (struct ht_walker *walker = ht_acquire(walkers); walker; walker = walker->next)
        if (try_to_take(walker, thread))
            return walker;
    return create_walker(thread);
}

void ht_upcall_release_walker(struct ht_thread *thread) {
    if (thread->holds_walker)
        ht_release(thread->walker->taker, NULL);
    thread->holds_walker = false;
    thread->recent = NULL;
    thread->walker = NULL;
}

static void forget_stacks(struct ht_walker *walker) {
    ht_path_change(&walker->python.path, 0, 0, false);
    ht_path_change(&walker->native.path, 0, 0, false);
    ht_path_change(&walker->merged, 0, 0, false);
    walker->native.standing_for = walker->native.known_for = 0;
    if (walker->native.known)
        memset(walker->native.known->sets, 0, sizeof walker->native.known->sets);
    if (walker->recent)
        memset(&walker->recent->trunk, 0, sizeof walker->recent->trunk);
}

void ht_walker_recover(struct ht_thread *thread) {
    thread->holds_walker = false;
    ht_upcall_release_walker(thread);
    for (struct ht_walker *walker = ht_acquire(walkers); walker; walker = walker->next) {
        if (ht_load(walker->taker) != thread)
            continue;
        forget_stacks(walker);
        // Release, with the exchange in try_to_take: the next taker finds it empty.
        ht_release(walker->taker, NULL);
    }
}

struct merger {
    struct ht_path_step *steps;
    size_t count, same;
};

HT_INLINE void merge_frame(struct merger *merger, uint32_t frame) {
    merger->same += merger->same == merger->count && merger->steps[merger->count].frame == frame;
    merger->steps[merger->count++].frame = frame;
}

// Whether Python's JIT runs the innermost Python frame, and has not kept its line. It has for a call to an extension.
static bool has_stale_line(const struct ht_walker *walker) {
    const struct ht_native_stack *native = &walker->native;
    uint32_t marker = ht_load(ht_modules.python_jit);
    for (size_t at = marker ? native->path.count : 0; at--;) {
        if (native->calls[at].registers.sp >= walker->python.fresh->anchor)
            break;
        uint32_t frame = native->path.steps[at].frame;
        if (frame == marker || (frame && ht_is_foreign_code(native->calls[at].registers.pc)))
            return frame == marker;
    }
    return false;
}

static uint32_t without_line(uint32_t frame) {
    if (!ht_lock())
        return frame;
    struct ht_ledger_frame copy = *(const struct ht_ledger_frame *)ht_ledger_record(frame);
    copy.position = 0;
    frame = ht_frame_intern(copy);
    ht_unlock();
    return frame;
}

// Each run of Python frames takes the place of the native frame of the evaluator that runs it.
static uint32_t merged_node(struct ht_walker *walker, bool shows_native) {
    const struct ht_path *python = &walker->python.path, *native = &walker->native.path;
    const struct ht_python_call *call = walker->python.fresh + python->count;
    const struct ht_path_step *step = python->steps, *end = step + python->count;
    const uint32_t jit = ht_load(ht_modules.python_jit);
    bool is_stale = end[-1].frame && has_stale_line(walker);
    uint32_t innermost = is_stale ? without_line(end[-1].frame) : end[-1].frame;
    struct merger merger = {walker->merged.steps};
    for (size_t at = 0; at < native->count; at++) {
        const struct ht_path_step *first = step;
        for (; step < end && call[-1].anchor >= walker->native.calls[at].registers.sp; step++, call--)
            merge_frame(&merger, step + 1 == end ? innermost : step->frame);
        uint32_t frame = native->steps[at].frame;
        if (frame == jit ? is_stale && step == end : shows_native && (step == first || !at))
            merge_frame(&merger, frame);
    }
    for (; step < end; step++)
        merge_frame(&merger, step->frame);
    ht_path_change(&walker->merged, merger.same, merger.count,
                   python->is_truncated || (shows_native && native->is_truncated));
    return ht_path_node(&walker->merged, 0);
}

// What a look at the stack has found.
struct sight {
    bool has_python, has_native, shows_native;
};

HT_INLINE struct sight look(struct ht_thread *thread, uint64_t native_frames) {
    struct sight sight = {.has_python = ht_python_stack_update(&thread->walker->python, thread, false)};
    sight.has_native = ht_wants_native_frames(native_frames, sight.has_python);
    sight.shows_native = native_frames == HT_NATIVE_ALWAYS;
    return sight;
}

static uint32_t node_of(struct ht_thread *thread, const void *hook_frame, struct sight sight, uint32_t origin) {
    struct ht_walker *walker = thread->walker;
    if (!sight.has_native)
        return sight.has_python ? ht_path_node(&walker->python.path, 0) : origin;
    ht_native_stack_update(&walker->native, thread, hook_frame);
    if (sight.has_python && ht_python_stack_update(&walker->python, thread, true))
        return merged_node(walker, sight.shows_native);
    return ht_path_node(&walker->native.path, origin);
}

HT_INLINE struct ht_walker *begin_walk(struct ht_thread *thread) {
    if (ht_unlikely(!thread->holds_walker)) {
        thread->walker = take_walker(thread);
        thread->holds_walker = thread->walker && ht_agent.level == HT_LEVEL_EXACT;
    }
    return thread->walker;
}

HT_INLINE void end_walk(const struct ht_thread *thread) {
    if (ht_unlikely(!thread->holds_walker))
        ht_release(thread->walker->taker, NULL);
}

uint32_t ht_walk(struct ht_thread *thread, const void *hook_frame, uint32_t origin, uint64_t native_frames) {
    struct ht_walker *walker = begin_walk(thread);
    if (!walker)
        return 0;
    uint32_t node = node_of(thread, hook_frame, look(thread, native_frames), origin);
    end_walk(thread);
    return node;
}

static HT_NOINLINE uint32_t learn_row(struct ht_thread *thread, const void *hook_frame, struct sight sight,
                                      union ht_row_key key, uint64_t hash) {
    key.node = node_of(thread, hook_frame, sight, thread->base);
    uint32_t row = ht_row_for(key);
    ht_hash_cache_put(&rows_by_lines, hash, row);
    return row;
}

static HT_COLD void take_recent_rows(struct ht_thread *thread) {
    struct ht_walker *walker = thread->walker;
    walker->recent = walker->recent ? walker->recent : ht_pages_take(sizeof *walker->recent);
    if (!walker->recent || !ht_lock())
        return;
    ht_recent_rows_reset(walker->recent, thread, &walker->native);
    ht_store(thread->recent, thread->has_right_slot ? walker->recent : NULL);
    ht_unlock();
}

uint32_t ht_walk_to_row(struct ht_thread *thread, const void *hook_frame, union ht_row_key key, uint64_t native_hash) {
    struct ht_walker *walker = begin_walk(thread);
    if (ht_unlikely(!walker))
        return 0;
    if (ht_unlikely(!ht_load(thread->recent)) && thread->holds_walker && ht_load(thread->has_right_slot))
        take_recent_rows(thread);
    struct sight sight = look(thread, ht_settings.native_frames);
    if (sight.has_native && !native_hash)
        native_hash = ht_native_stack_hash(&walker->native, thread, hook_frame);
    uint64_t hash = ht_hash_word(key.word + (sight.has_python ? ht_path_hash(&walker->python.path) : thread->base));
    hash = ht_hash_word((hash ^ hash >> 32) + native_hash);
    hash ^= hash >> 32;
    uint32_t row = ht_hash_cache_get(&rows_by_lines, hash);
    if (ht_unlikely(!row))
        row = learn_row(thread, hook_frame, sight, key, hash);
    end_walk(thread);
    return row;
}
