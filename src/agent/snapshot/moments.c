#include "agent/snapshot/moments.h"

#include "agent/core/clock.h"
#include "agent/count/blocks.h"
#include "agent/snapshot/python.h"
#include "agent/stacks/python.h"

// ht_agent.snapshot_step. Whoever changes it to STEP_TAKING has `heights` alone, and releases that by changing it back.
enum { STEP_NONE, STEP_DUE, STEP_FOLLOWING, STEP_TAKING };

enum { FAST_PATH_CLOSED = 2 }; // For ht_agent.has_fast_path. Whoever closes the gate meanwhile overwrites it.

// A large block that makes a height has no holder yet when the next step comes, so the snapshot is taken again some
// steps later, and after any long step before that. Python makes a pending call that adds itself 32 times in a row.
enum { FOLLOWING_STEPS = 64 * 32, STEPS_AN_ALLOCATION = 32, PAUSES_A_LONG_STEP = 20 };

// If the main thread has not run an instruction for this long, Python is idle or busy in C.
#define PATIENCE_NS (10 * HT_MILLISECOND)

static struct heights {
    int64_t earlier_bytes;
    int64_t bytes, time_ns, pause_ns; // Of the last attempt.
    int64_t due_ns;
    bool has_large_block;
    int steps_left;
    bool has_pending_call[2]; // For the main thread, and for any.
    bool has_ended;
    bool has_end_snapshot; // Release, with the acquire in ht_snapshot_at_end: the clone has been made.
} heights;

static struct {
    struct ht_snapshot_request request;
    int32_t pid; // A child that is forked meanwhile inherits the pending call.
    int outcome; // Release, with the exchanges that take the request: it is stored.
} asked;

enum { OUTCOME_WAITING = -1, OUTCOME_TAKING = -2 };

static int on_pending_call(void *is_queued);

void ht_snapshots_start(void) {
    heights = (struct heights){0};
    ht_store(ht_agent.snapshot_step, STEP_NONE);
    if (!ht_settings.takes_snapshots || ht_load(ht_is_sandboxed))
        return;
    heights.earlier_bytes = ht_ledger.header->may_have_earlier_blocks ? ht_own_private_bytes() : 0;
    ht_ledger.header->snapshots.adopts_orphans = ht_adopts_orphans();
}

static void add_pending_call(bool on_any_thread) {
    bool *is_queued = &heights.has_pending_call[on_any_thread];
    if (!ht_exchange(*is_queued, true) && !ht_snapshot_python_call_soon(on_pending_call, is_queued, on_any_thread))
        ht_store(*is_queued, false);
}

// From inside the gate. Finalization waits for a thread that is reading.
static void ask_main_thread(void) {
    // A collection may never end, and Python would not exit while a pending call kept adding itself.
    if (ht_python_begin_reading(ht_tls.thread) && ht_snapshot_python_is_running() &&
        !ht_snapshot_python_is_collecting())
        add_pending_call(false);
    ht_python_end_reading(ht_tls.thread);
}

static void go_on_with(uint8_t step) {
    uint8_t expected = step == STEP_NONE ? FAST_PATH_CLOSED : true;
    ht_compare_exchange(ht_agent.has_fast_path, &expected, step == STEP_NONE ? true : FAST_PATH_CLOSED);
    ht_release(ht_agent.snapshot_step, step);
    if (step != STEP_NONE)
        ask_main_thread();
}

// A snapshot costs the program its pause, and about as much again for each tenth of the pages that it writes
// afterwards.
static bool is_new_height(int64_t bytes) {
    int64_t grown_bytes = bytes - ht_load(heights.bytes), whole_bytes = ht_load(heights.bytes) + heights.earlier_bytes;
    if (bytes < HT_LEAST_HEIGHT_BYTES || grown_bytes < ht_max(whole_bytes / 100, HT_LEAST_HEIGHT_BYTES / 4))
        return false;
    int64_t cost_ns = ht_load(heights.pause_ns) + ht_load(ht_ledger.header->snapshots.walk_ns) / 10;
    double rest_ns = (double)(ht_coarse_now_ns() - ht_load(heights.time_ns));
    return grown_bytes >= whole_bytes / 10 || rest_ns * (double)grown_bytes >= (double)cost_ns * (double)whole_bytes;
}

// Under a filter, even asking for the process's id may kill it.
static bool refuses_in_sandbox(void) {
    if (ht_load(ht_is_sandboxed))
        ht_store(ht_ledger.header->snapshots.refusal, HT_REFUSED_SANDBOXED);
    return ht_load(ht_is_sandboxed);
}

void ht_upcall_heap_grew(size_t block_bytes) {
    int64_t bytes = ht_load(ht_peak.total);
    uint8_t step = ht_load(ht_agent.snapshot_step);
    if (step == STEP_DUE || step == STEP_TAKING || !is_new_height(bytes) ||
        !ht_compare_exchange(ht_agent.snapshot_step, &step, STEP_TAKING))
        return;
    ht_snapshot_python_find(false);
    heights.due_ns = ht_coarse_now_ns();
    heights.has_large_block = step == STEP_FOLLOWING || (int64_t)block_bytes >= ht_max(bytes / 64, (int64_t)HT_MIB);
    go_on_with(STEP_DUE);
}

static int take_own(enum ht_snapshot_cause cause) {
    struct ht_ledger_snapshots *shared = &ht_ledger.header->snapshots;
    int64_t ceiling_bytes = ht_load(shared->ceiling_bytes);
    int refusal =
        ceiling_bytes && ht_load(ht_peak.total) > ceiling_bytes
            ? HT_REFUSED_NO_ROOM
            : ht_clone_for_snapshot(&(struct ht_snapshot_request){ht_settings, cause, heights.earlier_bytes}, true);
    // Nobody misses the snapshot of a launcher such as unshare(1). A namespace that has ended gives ENOMEM.
    bool is_launcher =
        (refusal == HT_REFUSED_NAMESPACE || refusal == ENOMEM) && ht_load(ht_peak.total) < HT_LEAST_HEIGHT_BYTES;
    if (refusal && !is_launcher)
        ht_store(shared->refusal, (uint32_t)refusal);
    return refusal;
}

static bool take_height(void) {
    int64_t began_ns = ht_precise_now_ns(), bytes = ht_load(ht_peak.total);
    int refusal = take_own(HT_CAUSE_HEIGHT);
    int64_t now_ns = ht_precise_now_ns();
    ht_store(heights.bytes, ht_max(bytes, heights.bytes));
    ht_store(heights.time_ns, now_ns);
    ht_store(heights.pause_ns, now_ns - began_ns);
    return !refusal;
}

static bool is_still_high(uint8_t step) {
    int64_t bytes = ht_load(ht_peak.total);
    return step == STEP_DUE ? is_new_height(bytes)
                            : bytes >= heights.bytes - heights.bytes / 50 && !ht_load(heights.has_ended);
}

// Counts a step, and returns whether a snapshot is wanted at it.
static bool is_wanted(uint8_t step, int steps) {
    if (step == STEP_DUE)
        return true;
    heights.steps_left -= steps;
    return heights.steps_left <= 0 || ht_coarse_now_ns() - heights.time_ns >= PAUSES_A_LONG_STEP * heights.pause_ns;
}

// For the thread that has changed `step` to STEP_TAKING. Returns the next one.
static uint8_t step_after(uint8_t step, bool takes) {
    if (!is_still_high(step))
        return STEP_NONE;
    if (refuses_in_sandbox()) {
        ht_store(heights.bytes, ht_load(ht_peak.total));
        return STEP_NONE;
    }
    if (!takes || !ht_is_agents_process() || ht_snapshot_python_is_collecting())
        return step;
    if (step == STEP_DUE)
        heights.steps_left = heights.has_large_block ? FOLLOWING_STEPS : 0;
    return take_height() && heights.steps_left > 0 ? STEP_FOLLOWING : STEP_NONE;
}

// Returns the step that the caller must now replace by way of go_on_with, or STEP_NONE.
static uint8_t begin_step(void) {
    uint8_t step = ht_load(ht_agent.snapshot_step);
    bool has_begun =
        (step == STEP_DUE || step == STEP_FOLLOWING) && ht_compare_exchange(ht_agent.snapshot_step, &step, STEP_TAKING);
    return has_begun ? step : STEP_NONE;
}

// Before an allocation, whoever holds the GIL has left the objects as the collector may find them.
static bool is_consistent_before_allocating(uint8_t step) {
    const struct ht_python_layout *layout = ht_python_begin_reading(ht_tls.thread);
    bool is_alone = !layout || !ht_snapshot_python_is_running() ||
                    (ht_snapshot_python_holds_gil() && (!layout->free_threaded || !ht_threads()->next));
    ht_python_end_reading(ht_tls.thread);
    return is_alone || ht_coarse_now_ns() - (step == STEP_DUE ? heights.due_ns : heights.time_ns) >= PATIENCE_NS;
}

void ht_upcall_step_before_allocating(void) {
    ht_python_watch();
    uint8_t step = begin_step();
    if (step)
        go_on_with(step_after(step, is_wanted(step, STEPS_AN_ALLOCATION) && is_consistent_before_allocating(step)));
}

void ht_upcall_step_before_freeing(size_t block_bytes) {
    ht_python_watch();
    uint8_t step = begin_step();
    if (step) // This is the last chance at the height.
        go_on_with(step_after(step, step == STEP_DUE && (int64_t)block_bytes > ht_load(ht_peak.total) / 50));
}

// These two leave the thread guarded.

static bool enter(void) {
    ht_set_guard(false);
    bool is_inside = ht_enter();
    ht_set_guard(true);
    return is_inside;
}

static void leave(void) {
    ht_leave();
    ht_set_guard(true);
}

static void finish_step(void *context) {
    bool is_inside = enter();
    uint8_t step = is_inside ? begin_step() : STEP_NONE;
    if (step)
        go_on_with(step_after(step, context));
    if (is_inside)
        leave();
}

static void count_step(void) {
    bool is_inside = enter(), takes = false;
    uint8_t step = is_inside ? begin_step() : STEP_NONE;
    if (step) {
        takes = is_wanted(step, 1) && !ht_snapshot_python_is_collecting();
        go_on_with(step_after(step, false));
    }
    if (is_inside)
        leave();
    if (takes) // Outside the gate, since stopping the world waits for other threads.
        ht_snapshot_python_call_alone(finish_step, &takes);
}

struct taking {
    struct ht_snapshot_request request;
    int outcome;
};

static void take_asked(void *context) {
    struct taking *taking = context;
    if (ht_snapshot_python_is_collecting()) {
        taking->outcome = HT_REFUSED_FOR_NOW;
        return;
    }
    bool is_inside = enter();
    if (is_inside && ht_ledger.header->may_have_earlier_blocks)
        taking->request.earlier_bytes = ht_max(ht_own_private_bytes() - ht_load(ht_peak.total), 0);
    taking->outcome = ht_clone_for_snapshot(&taking->request, is_inside);
    if (is_inside && taking->outcome && !taking->request.id &&
        taking->request.settings.socket_id == ht_settings.socket_id)
        ht_store(ht_ledger.header->snapshots.refusal, (uint32_t)taking->outcome);
    if (is_inside)
        leave();
}

int ht_snapshot_here(const struct ht_snapshot_request *request) {
    struct taking taking = {*request, HT_REFUSED_FOR_NOW};
    ht_snapshot_python_find(false);
    // Another thread's collection goes on only once we have let go of the interpreter.
    for (unsigned naps = 0; naps < 1000; naps++, ht_nap(1000)) {
        ht_snapshot_python_call_alone(take_asked, &taking);
        if (taking.outcome != HT_REFUSED_FOR_NOW)
            break;
    }
    return taking.outcome;
}

static bool begin_asked(void) {
    return ht_load(asked.pid) == ht_agent.pid &&
           ht_compare_exchange(asked.outcome, &(int){OUTCOME_WAITING}, OUTCOME_TAKING);
}

static int end_asked(int outcome) {
    ht_release(asked.outcome, outcome == HT_REFUSED_FOR_NOW ? OUTCOME_WAITING : outcome);
    return outcome;
}

static int on_pending_call(void *is_queued) {
    ht_store(*(bool *)is_queued, false);
    if (ht_tls.is_guarded || ht_load(ht_is_sandboxed) || !ht_is_agents_process())
        return 0;
    ht_set_guard(true);
    if (begin_asked()) {
        struct taking taking = {asked.request};
        ht_snapshot_python_call_alone(take_asked, &taking);
        end_asked(taking.outcome);
    }
    if (ht_load(ht_agent.snapshot_step))
        count_step();
    ht_set_guard(false);
    return 0;
}

int ht_snapshot_soon(const struct ht_snapshot_request *request, bool was_waiting) {
    if (ht_load(asked.outcome) == OUTCOME_TAKING)
        return HT_REFUSED_FOR_NOW;
    ht_snapshot_python_find(true);
    ht_store(asked.pid, ht_agent.pid);
    asked.request = *request;
    asked.request.interrupted_stack = 0;
    ht_release(asked.outcome, OUTCOME_WAITING);
    if (!ht_snapshot_python_is_running())
        return ht_snapshot_at_last(request);
    add_pending_call(was_waiting);
    return 0;
}

int ht_snapshot_at_last(const struct ht_snapshot_request *request) {
    if (!begin_asked()) {
        int outcome = ht_acquire(asked.outcome);
        return outcome < 0 ? HT_REFUSED_FOR_NOW : outcome;
    }
    struct taking taking = {*request};
    take_asked(&taking);
    return end_asked(taking.outcome);
}

void ht_snapshot_at_end(void) {
    if (!ht_settings.takes_snapshots || !ht_agent.level || refuses_in_sandbox() || !ht_is_agents_process())
        return;
    if (!ht_exchange(heights.has_ended, true)) {
        // A program that embeds Python may climb higher afterwards, but finalization will not.
        ht_store(heights.bytes, ht_max(ht_load(ht_peak.total), ht_load(heights.bytes)));
        ht_snapshot_python_find(false);
        take_own(HT_CAUSE_END);
        ht_release(heights.has_end_snapshot, true);
    }
    // A daemon thread may notice the end first, and the main thread must not take the heap apart meanwhile.
    for (unsigned naps = 0; !ht_acquire(heights.has_end_snapshot) && naps < 2000; naps++)
        ht_nap(1000);
}
