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
    ht_python_stack_init(&walker->python, depth);
    ht_path_init(&walker->native.path, depth);
    TAKE(walker->native.calls, depth);
    TAKE(walker->native.fresh, depth);
    TAKE(walker->native.checks, HT_CHECKS_PER_CALL * depth);
    ht_path_init(&walker->merged.path, 2 * depth);
    TAKE(walker->merged.points, depth);
    if (ht_load(ht_agent.is_abandoned))
        return NULL;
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
    thread->ready_walker = NULL;
    thread->walker = NULL;
}

static void forget_stacks(struct ht_walker *walker) {
    ht_path_change(&walker->python.path, 0, 0, false);
    ht_path_change(&walker->native.path, 0, 0, false);
    ht_path_change(&walker->merged.path, 0, 0, false);
    memset(walker->last_rows, 0, sizeof walker->last_rows);
    walker->python.chain.count = 0;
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

// Whether Python's JIT runs the innermost Python frame, and has not kept its line. It has for a call to an extension.
static bool has_stale_line(const struct ht_native_stack *native, const struct ht_python_call *innermost) {
    uint32_t marker = ht_load(ht_python_jit_frame);
    for (size_t at = marker ? native->path.count : 0; at--;) {
        if (native->calls[at].registers.sp >= innermost->anchor)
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

// How many Python calls the merged path is still right up to. The innermost never counts: its line may be stale.
static size_t count_merged_calls(const struct ht_walker *walker, bool shows_native) {
    const struct ht_path *python = &walker->python.path;
    size_t count = shows_native == walker->merged.shows_native ? ht_min(python->merged, python->count - 1) : 0;
    // A call's place depends on the native call that follows it.
    while (count && walker->merged.points[count - 1].native_count >= walker->native.path.merged)
        count--;
    return count;
}

static uint32_t merged_node(struct ht_walker *walker, const struct ht_python_call *calls, uint32_t base,
                            bool shows_native) {
    struct ht_path *python = &walker->python.path, *native = &walker->native.path, *merged = &walker->merged.path;
    const uint32_t jit = ht_load(ht_python_jit_frame), innermost = python->entries[python->count - 1].frame;
    bool is_stale = innermost && has_stale_line(&walker->native, calls);
    size_t kept = count_merged_calls(walker, shows_native);
    struct ht_merge_point start = kept ? walker->merged.points[kept - 1] : (struct ht_merge_point){0};
    struct ht_merge merge = {calls, python->count - kept, native->count - start.native_count, kept, start.native_count};
    uint32_t count = start.count, same = count;
    for (;;) {
        uint32_t at = native->count - (uint32_t)merge.native_left, frame;
        enum ht_merged next = ht_merge_next(&merge, merge.native_left ? walker->native.calls[at].registers.sp : 0);
        if (next == HT_MERGED_END)
            break;
        if (next == HT_MERGED_PYTHON) {
            size_t call = python->count - 1 - merge.python_left;
            frame = python->entries[call].frame;
            frame = is_stale && !merge.python_left ? without_line(frame) : frame;
            walker->merged.points[call] = (struct ht_merge_point){at, count + 1};
        } else {
            frame = native->entries[at].frame;
            if (frame == jit ? !is_stale || merge.python_left : !shows_native || next == HT_MERGED_EVALUATOR)
                continue;
        }
        same += same == count && merged->entries[count].frame == frame;
        merged->entries[count++].frame = frame;
    }
    python->merged = python->count - 1;
    native->merged = native->count;
    walker->merged.shows_native = shows_native;
    ht_path_change(merged, same, count, python->is_truncated || (shows_native && native->is_truncated));
    return ht_path_node(merged, base);
}

uint32_t ht_walker_node(struct ht_thread *thread, const void *hook_frame, union ht_work work, uint32_t origin,
                        uint64_t native_frames, bool has_python, bool has_native) {
    struct ht_walker *walker = thread->walker;
    HT_ASSERT(ht_load(walker->taker) == thread);
    uint32_t base = ht_work_node(work, has_python ? 0 : origin);
    if (!ht_wants_native_frames(native_frames, has_python))
        return has_python ? ht_path_node(&walker->python.path, base) : base;
    if (!has_native)
        ht_native_stack_update(&walker->native, thread, hook_frame);
    const struct ht_python_call *calls = has_python ? ht_python_stack_calls(&walker->python, thread) : NULL;
    return calls ? merged_node(walker, calls, base, native_frames == HT_NATIVE_ALWAYS)
                 : ht_path_node(&walker->native.path, base);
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
    bool has_python = ht_python_stack_update(&thread->walker->python, thread, false);
    uint32_t node = ht_walker_node(thread, hook_frame, work ? *work : ht_work_now(thread, has_python), origin,
                                   native_frames, has_python, false);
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
