#include "agent/stacks/handoffs.h"

#include <linux/futex.h>

#include "agent/core/clock.h"
#include "agent/core/pages.h"
#include "agent/core/system.h"
#include "agent/stacks/python.h"
#include "agent/stacks/walker.h"
#include "agent/store/stack_table.h"

// Asking the kernel whether a call has returned takes a microsecond or two. A thread asks for its first few stacks in
// each tick, and then only now and again.
enum { CHECKED_USES = 4, USES_PER_CHECK = 1024 };

enum { CALL_WORDS = 3 };

struct call {
    uint32_t node; // The Python stack, and then the pool's marker.
    // The first is the top frame's position, which never comes back within one call. The others say that the frame is
    // still on top. Each is the low half of a word, and an unused one has no address.
    uint32_t values[CALL_WORDS];
    uintptr_t addresses[CALL_WORDS];
};

// The last call of one thread that had work for one pool. Only that thread writes it, but for `ended`.
struct ht_handoff {
    uint64_t version; // Odd while it is being written.
    uint64_t ended;   // A version whose call is known to have returned.
    uint64_t serial;  // Of the thread.
    struct call call;
    struct ht_thread_pool *pool;
    struct ht_handoff *next_of_pool, *next_of_thread;
};

// The word may have been unmapped meanwhile. Asked to requeue nobody, futex only compares it, and every sandbox allows
// that call.
static bool word_holds(const struct call *call, size_t index) {
    static uint32_t nowhere;
    if (!call->addresses[index])
        return true;
    ht_valgrind_suppress_errors(1);
    long result =
        ht_syscall(SYS_futex, call->addresses[index], FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, &nowhere, call->values[index]);
    ht_valgrind_suppress_errors(-1);
    return result == 0;
}

static void copy_call(struct call *to, const struct call *from) {
    // Release and acquire, between the two sides of a handoff: whoever sees one new field also sees the odd version.
    ht_release(to->node, ht_acquire(from->node));
    for (size_t i = 0; i < CALL_WORDS; i++) {
        ht_release(to->values[i], ht_acquire(from->values[i]));
        ht_release(to->addresses[i], ht_acquire(from->addresses[i]));
    }
}

// Copies the handoff's call, and returns whether that is still under way.
static bool read_if_waiting(struct ht_handoff *handoff, struct call *call) {
    enum { MOST_TRIES = 64 };
    for (unsigned tries = 0; tries < MOST_TRIES; tries++) {
        // Acquire, with the release in write_handoff: the call is that version's, or newer.
        uint64_t version = ht_acquire(handoff->version);
        if (version == ht_load(handoff->ended))
            return false;
        copy_call(call, &handoff->call);
        if (version % 2 || version != ht_load(handoff->version))
            continue;
        if (word_holds(call, 0))
            return word_holds(call, 1) && word_holds(call, 2);
        if (version == ht_load(handoff->version))
            ht_store(handoff->ended, version);
    }
    return false;
}

enum waiters { NONE, ONE, SEVERAL };

// Threads that wait with the same stack count as one.
static enum waiters find_waiter(const struct ht_thread_pool *pool, const struct ht_thread *thread,
                                struct call *waiter) {
    uint64_t only = thread && pool->traits & HT_POOL_IS_PER_CALLER ? thread->member.starter : 0;
    enum waiters found = NONE;
    // Acquire, with the exchange in handoff_of: the list is whole.
    for (struct ht_handoff *handoff = ht_acquire(pool->handoffs); handoff; handoff = handoff->next_of_pool) {
        struct call call;
        if ((only && ht_load(handoff->serial) != only) || !read_if_waiting(handoff, &call))
            continue;
        if (found && call.node != waiter->node)
            return SEVERAL;
        *waiter = call;
        found = ONE;
    }
    return found;
}

uint32_t ht_handoff_base(struct ht_thread_pool *pool, const struct ht_thread *thread) {
    bool is_installed = pool->traits & HT_POOL_IS_INSTALLED;
    uint32_t origin = thread ? thread->origin : 0;
    // A thread of the user's own code is in no pool, and keeps its starter, until it has waited for work.
    if (!is_installed && origin && !thread->member.has_waited)
        return origin;
    ht_thread_pool_note_activity(pool);
    if (ht_load(pool->has_leftovers))
        return pool->node;
    struct call waiter;
    enum waiters found = find_waiter(pool, thread, &waiter);
    if (found == ONE)
        return waiter.node;
    return is_installed || found == SEVERAL ? pool->node : origin;
}

static void join(struct ht_thread *thread, struct ht_thread_pool *pool) {
    thread->member.pool = pool;
    if (pool && pool->traits & HT_POOL_IS_INSTALLED)
        thread->base = thread->origin = pool->node;
}

void ht_handoff_enlist(struct ht_thread *thread, struct ht_thread *starter, struct ht_thread_pool *pool,
                       const void *hook_frame) {
    join(thread, pool);
    ht_thread_pool_note_activity(pool);
    bool is_from_within = starter->member.pool == pool;
    thread->member.starter = is_from_within ? starter->member.starter : starter->serial;
    if (!is_from_within)
        ht_handoff_publish(starter, pool, true, hook_frame);
}

void ht_handoff_note_member(struct ht_thread *thread, bool waits, bool submits) {
    struct ht_thread_pool_member *member = &thread->member;
    member->has_waited |= waits;
    if (!(member->pool->traits & HT_POOL_READS_AHEAD))
        return;
    // A thread that goes to sleep just after it has submitted a task has left that to another.
    if (!(waits && member->has_just_submitted))
        ht_store(member->pool->has_new_task, submits);
    member->has_just_submitted = submits;
    member->task_base = 0;
    ht_store(member->is_busy, !waits);
}

// A task is left over if its waiter changes while it runs, or if its thread was woken for no call that still waits.
static void look_for_leftovers(struct ht_thread *thread) {
    struct ht_thread_pool_member *member = &thread->member;
    struct ht_thread_pool *pool = member->pool;
    if (member->task_base ? member->task_base != thread->base : !member->is_busy && thread->base == pool->node) {
        ht_store(pool->has_leftovers, true);
        thread->base = pool->node;
    }
    member->task_base = thread->base;
    ht_store(member->is_busy, true);
}

static bool is_idle(const struct ht_thread_pool *pool) {
    for (const struct ht_thread *thread = ht_threads(); thread; thread = thread->next)
        if (ht_load(thread->member.is_busy) && ht_load(thread->member.pool) == pool && ht_load(thread->serial))
            return false;
    return true;
}

// At a handoff from `node`. A pool also seems idle while the threads that an earlier call has woken have yet to run.
static void update_leftovers(struct ht_thread_pool *pool, uint32_t node, bool submits) {
    bool has_new_task = ht_load(pool->has_new_task);
    if (ht_exchange(pool->last_node, node) != node && has_new_task)
        ht_store(pool->has_leftovers, true);
    else if (submits && !has_new_task && ht_load(pool->has_leftovers) && is_idle(pool))
        ht_store(pool->has_leftovers, false);
    if (submits)
        ht_store(pool->has_new_task, true);
}

void ht_handoff_forget_tasks(void) {
    for (struct ht_thread *thread = ht_threads(); thread; thread = thread->next) {
        struct ht_thread_pool *pool = ht_load(thread->member.pool);
        if (!pool)
            continue;
        ht_store(pool->has_leftovers, false);
        ht_store(pool->has_new_task, false);
        ht_store(thread->member.is_busy, false);
        ht_store(thread->member.task_base, 0);
    }
}

void ht_handoff_update_base(struct ht_thread *thread, const void *hook_frame) {
    struct ht_thread_pool_member *member = &thread->member;
    uint32_t count = ht_load(ht_thread_pool_count);
    if (member->pools_seen != count && !member->pool && !thread->routine && ht_own_tid() != ht_agent.pid)
        join(thread, ht_thread_pool_of_caller(hook_frame));
    member->pools_seen = count;
    if (!member->pool)
        return;
    // Acquire, with the release in write_handoff: the handoff that made the stamp is there to be read.
    uint64_t stamp = ht_acquire(member->pool->stamp);
    int64_t tick_ns = ht_coarse_now_ns();
    member->uses = tick_ns == member->tick_ns ? member->uses + 1 : 1;
    member->tick_ns = tick_ns;
    if (stamp != member->stamp || member->uses <= CHECKED_USES || member->uses % USES_PER_CHECK == 0)
        thread->base = ht_handoff_base(member->pool, thread);
    member->stamp = stamp;
    if (member->pool->traits & HT_POOL_READS_AHEAD)
        look_for_leftovers(thread);
}

static struct ht_handoff *handoff_of(struct ht_thread *thread, struct ht_thread_pool *pool) {
    for (struct ht_handoff *handoff = thread->handoffs; handoff; handoff = handoff->next_of_thread)
        if (handoff->pool == pool)
            return handoff;
    struct ht_handoff *handoff = ht_pages_take(sizeof *handoff);
    if (!handoff)
        return NULL;
    // The acquire and the exchange pair with those of other threads here, and with find_waiter.
    *handoff = (struct ht_handoff){
        .pool = pool, .next_of_pool = ht_acquire(pool->handoffs), .next_of_thread = thread->handoffs};
    while (!ht_compare_exchange(pool->handoffs, &handoff->next_of_pool, handoff))
        continue;
    return thread->handoffs = handoff;
}

static void write_handoff(struct ht_thread *thread, struct ht_thread_pool *pool, const struct call *call) {
    struct ht_handoff *handoff = handoff_of(thread, pool);
    if (!handoff)
        return;
    // The version rises even for a call that looks like the last, which a reader may be about to mark as ended.
    uint64_t version = (handoff->version | 1) + 1; // It is odd if a signal handler has jumped out of here.
    if (handoff->serial != thread->serial || memcmp(&handoff->call, call, sizeof *call) != 0) {
        ht_store(handoff->version, version - 1);
        ht_store(handoff->serial, thread->serial);
        copy_call(&handoff->call, call);
    }
    // Release, with the acquires in read_if_waiting and ht_handoff_update_base.
    ht_release(handoff->version, version);
    ht_release(pool->stamp, ht_hash_word(version) + (uintptr_t)handoff);
}

static void watch_word(struct call *call, size_t index, const void *object, size_t offset) {
    call->addresses[index] = (uintptr_t)object + offset;
    call->values[index] = ht_python_field(uint32_t, object, offset);
}

static void watch_words(struct call *call, const struct ht_python_layout *layout, const void *state, const void *top) {
    watch_word(call, 0, top, layout->frame_position);
    if (!layout->thread_frame) {
        watch_word(call, 1, state, layout->thread_cframe);
        watch_word(call, 2, ht_python_pointer(state, layout->thread_cframe), layout->cframe_frame);
        return;
    }
    watch_word(call, 1, state, layout->thread_frame);
    if (!ht_python_position_tells_code(layout))
        watch_word(call, 2, top, layout->frame_code);
}

// Returns false if the thread has no Python frames.
static bool describe_own_call(struct ht_thread *thread, const struct ht_thread_pool *pool, const void *hook_frame,
                              struct call *call) {
    const struct ht_python_layout *layout = ht_python_begin_reading(thread);
    const void *state = layout ? ht_python.thread_state() : NULL;
    const void *top = state ? ht_python_top_frame(layout, state) : NULL;
    if (top)
        watch_words(call, layout, state, top);
    ht_python_end_reading(thread);
    if (top)
        call->node = ht_node_child(ht_walk(thread, hook_frame, 0, HT_NATIVE_NEVER), pool->frame);
    return top;
}

// A thread of one pool may pass its waiter's work on to another, as OpenMP's threads do to OpenBLAS.
static bool describe_inherited_call(struct ht_thread *thread, const struct ht_thread_pool *pool, struct call *call) {
    if (!thread->member.pool || find_waiter(thread->member.pool, thread, call) != ONE)
        return false;
    call->node = ht_node_child(ht_node_parent(call->node), pool->frame);
    return true;
}

void ht_handoff_publish(struct ht_thread *thread, struct ht_thread_pool *pool, bool submits, const void *hook_frame) {
    ht_python_watch();
    struct call call = {0};
    if (!describe_own_call(thread, pool, hook_frame, &call) && !describe_inherited_call(thread, pool, &call))
        return;
    if (pool->traits & HT_POOL_READS_AHEAD)
        update_leftovers(pool, call.node, submits);
    write_handoff(thread, pool, &call);
}
