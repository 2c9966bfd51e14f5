#include "agent/stacks/walker.h"

#include "agent/core/lock.h"
#include "agent/core/pages.h"
#include "stack/merge.h"

// Only added to, by the exchange in create_walker, which pairs with each acquire of the list.
static struct ht_walker *walkers;
static size_t walker_depth;

static void make_room_for_depth(void) {
    for (walker_depth = ht_max(walker_depth, 64); walker_depth < ht_settings.depth; walker_depth *= 2)
        walkers = NULL;
}

void ht_walkers_start(void) {
    ht_native_stacks_start();
    walkers = NULL;
    make_room_for_depth();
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
    TAKE(walker->python.path.entries, depth);
    TAKE(walker->python.keys, depth);
    TAKE(walker->python.fresh, depth);
    TAKE(walker->native.path.entries, depth);
    TAKE(walker->native.calls, depth);
    TAKE(walker->native.fresh, depth);
    TAKE(walker->native.checks, HT_CHECKS_PER_CALL * depth);
    TAKE(walker->merged.entries, 2 * depth);
    if (ht_load(ht_agent.is_abandoned))
        return NULL;
    walker->python.path.entries++;
    walker->native.path.entries++;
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
        ht_release(thread->walker->taker, NULL); // With the exchange in try_to_take.
    thread->holds_walker = false;
    thread->row_cache = NULL;
    thread->walker = NULL;
}

static void forget_stacks(struct ht_walker *walker) {
    ht_path_change(&walker->python.path, 0, 0, false);
    ht_path_change(&walker->native.path, 0, 0, false);
    ht_path_change(&walker->merged, 0, 0, false);
    walker->native.valid_for = walker->native.known_for = 0;
    if (walker->native.known)
        memset(walker->native.known->sets, 0, sizeof walker->native.known->sets);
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

// Only the frames that differ from the last stack are looked up.
// Returns how many calls are in `fresh`, which is one more than the path has if the stack is too deep.
HT_INLINE size_t read_python(struct ht_python_stack *stack, const struct ht_python_layout *layout, bool with_anchors) {
    const void *state = ht_python.thread_state();
    if (!state)
        return 0;
    struct ht_python_cursor cursor = ht_python_cursor(layout, state);
    ht_python_cursor_open(layout, &cursor);
    uint64_t generation = ht_python_generation();
    size_t found = ht_python_walk(layout, cursor, stack->fresh, ht_settings.depth + 1, with_anchors);
    size_t count = ht_min(found, ht_settings.depth), same = 0;
    size_t comparable = stack->generation == generation ? ht_min(count, stack->path.count) : 0;
    const struct ht_python_call *call = stack->fresh + count;
    for (; same < comparable && stack->keys[same] == call[-1].key; call--)
        same++;
    uint64_t hash = ht_path_hash_at(&stack->path, same);
    for (size_t at = same; at < count; at++) {
        stack->keys[at] = (--call)->key;
        hash = ht_path_entry_set(&stack->path.entries[at], hash, ht_python_frame(layout, call));
    }
    ht_path_change(&stack->path, same, count, found > count);
    stack->generation = generation;
    return found;
}

bool ht_walker_read_python(struct ht_thread *thread, bool with_anchors) {
    struct ht_python_stack *stack = &thread->walker->python;
    const struct ht_python_layout *layout = ht_python_begin_reading(thread);
    bool has_frames = layout && (with_anchors ? read_python(stack, layout, true) : read_python(stack, layout, false));
    ht_python_end_reading(thread);
    return has_frames;
}

// Whether Python's JIT runs the innermost Python frame, and has not kept its line. It has for a call to an extension.
static bool has_stale_line(const struct ht_walker *walker) {
    const struct ht_native_stack *native = &walker->native;
    uint32_t marker = ht_load(ht_python_jit_frame);
    for (size_t at = marker ? native->path.count : 0; at--;) {
        if (native->calls[at].registers.sp >= walker->python.fresh->anchor)
            break;
        uint32_t frame = native->path.entries[at].frame;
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

static uint32_t merged_node(struct ht_walker *walker, uint32_t base, bool shows_native) {
    const struct ht_path *python = &walker->python.path, *native = &walker->native.path;
    const uint32_t jit = ht_load(ht_python_jit_frame), innermost = python->entries[python->count - 1].frame;
    bool is_stale = innermost && has_stale_line(walker);
    struct ht_path_entry *entries = walker->merged.entries;
    struct ht_merge merge = {walker->python.fresh, python->count, native->count};
    size_t count = 0, same = 0;
    for (;;) {
        size_t at = native->count - merge.native_left;
        enum ht_merged next = ht_merge_next(&merge, merge.native_left ? walker->native.calls[at].registers.sp : 0);
        if (next == HT_MERGED_END)
            break;
        uint32_t frame;
        if (next == HT_MERGED_PYTHON) {
            frame = python->entries[python->count - 1 - merge.python_left].frame;
            frame = is_stale && !merge.python_left ? without_line(frame) : frame;
        } else {
            frame = native->entries[at].frame;
            if (frame == jit ? !is_stale || merge.python_left : !shows_native || next == HT_MERGED_EVALUATOR)
                continue;
        }
        same += same == count && entries[count].frame == frame;
        entries[count++].frame = frame;
    }
    ht_path_change(&walker->merged, same, count, python->is_truncated || (shows_native && native->is_truncated));
    return ht_path_node(&walker->merged, base);
}

uint32_t ht_walker_node(struct ht_thread *thread, const void *hook_frame, union ht_work work, uint32_t origin,
                        uint64_t native_frames, bool has_python) {
    struct ht_walker *walker = thread->walker;
    HT_ASSERT(ht_load(walker->taker) == thread);
    uint32_t base = ht_work_node(work, has_python ? 0 : origin);
    if (!ht_wants_native_frames(native_frames, has_python))
        return has_python ? ht_path_node(&walker->python.path, base) : base;
    ht_native_stack_update(&walker->native, thread, hook_frame);
    if (has_python && ht_walker_read_python(thread, true))
        return merged_node(walker, base, native_frames == HT_NATIVE_ALWAYS);
    return ht_path_node(&walker->native.path, base);
}

struct ht_walker *ht_walker_begin(struct ht_thread *thread) {
    if (ht_unlikely(!thread->holds_walker)) {
        thread->walker = take_walker(thread);
        thread->holds_walker = thread->walker && ht_agent.level == HT_LEVEL_EXACT;
    }
    return thread->walker;
}

// `work` is NULL for the thread's present work.
static uint32_t walk(struct ht_thread *thread, const void *hook_frame, const union ht_work *work, uint32_t origin,
                     uint64_t native_frames) {
    if (!ht_walker_begin(thread))
        return 0;
    bool has_python = ht_walker_read_python(thread, false);
    uint32_t node = ht_walker_node(thread, hook_frame, work ? *work : ht_work_now(thread, has_python), origin,
                                   native_frames, has_python);
    ht_walker_end(thread);
    return node;
}

uint32_t ht_walk(struct ht_thread *thread, const void *hook_frame, uint32_t origin, uint64_t native_frames) {
    return walk(thread, hook_frame, NULL, origin, native_frames);
}

uint32_t ht_walk_for(struct ht_thread *thread, const void *hook_frame, union ht_work work, uint32_t origin,
                     uint64_t native_frames) {
    return walk(thread, hook_frame, &work, origin, native_frames);
}
