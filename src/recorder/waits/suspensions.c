#include "recorder/waits/suspensions.h"

#include <sys/syscall.h>

#include "arch/remote_call.h"
#include "base/clock.h"

// Tasks take under half of what the recorder may spend on waits. Beyond so many, a round reads a sample of them.
enum { REST_PER_ROUND = 50, MOST_READ = 64 };

void ht_suspensions_deinit(struct ht_suspensions *suspensions) {
    ht_vector_free(&suspensions->unsaved);
    ht_map_free(&suspensions->unsaved_ids);
}

// A coroutine or a callback that calls epoll_wait itself holds the loop up, unless it runs a loop of its own.
static bool is_in_loop(const struct ht_capture *capture, uint32_t node) {
    bool has_loop = false;
    for (; node; node = capture->nodes.items[node].parent) {
        const struct ht_frame *frame = &capture->frames.items[capture->nodes.items[node].frame];
        const struct ht_symbol *symbol = &capture->symbols.items[frame->symbol];
        const char *path = ht_capture_string(capture, frame->kind == HT_FRAME_NATIVE ? frame->module : symbol->file);
        if (symbol->is_coroutine || (frame->kind == HT_FRAME_PYTHON && strstr(path, "/asyncio/events.py")))
            return has_loop;
        has_loop |= strstr(path, "/asyncio/") || strstr(path, "/uvloop/");
    }
    return has_loop;
}

void ht_suspensions_note_wait(struct ht_suspensions *suspensions, struct ht_waiter *waiter,
                              const struct ht_remote_stack *stack, uint32_t node) {
    if (node == waiter->loop_node || !ht_is_epoll_wait(stack->blocking.call) ||
        !is_in_loop(stack->code.interner->capture, node))
        return;
    waiter->loop_node = node;
    suspensions->may_have_tasks = true;
    suspensions->loop_tid = !suspensions->loop_tid || suspensions->loop_tid == waiter->task.tid ? waiter->task.tid : -1;
}

// Looking for asyncio takes milliseconds, which other programs are spared. A loop that is never idle shows by its
// coroutines.
static bool may_have_tasks(struct ht_suspensions *suspensions, const struct ht_capture *capture) {
    for (; !suspensions->may_have_tasks && suspensions->seen_symbols < capture->symbols.count;
         suspensions->seen_symbols++)
        suspensions->may_have_tasks = capture->symbols.items[suspensions->seen_symbols].is_coroutine;
    return suspensions->may_have_tasks;
}

static void charge(struct ht_suspensions *suspensions, uint32_t node, int64_t ns) {
    uint32_t *id = ht_map_insert(&suspensions->unsaved_ids, node);
    *id = *id ? *id : (uint32_t)ht_vector_push(&suspensions->unsaved, (struct ht_suspension){node}) + 1;
    struct ht_tally *time = &suspensions->unsaved.items[*id - 1].time;
    *time = ht_tally_plus(*time, (struct ht_tally){ns, HT_ONE_BLOCK});
}

static int living_thread(const struct ht_waiters *waiters) {
    ht_vector_each (waiter, &waiters->all)
        if (waiter->presence == HT_PRESENT)
            return waiter->task.tid;
    return 0;
}

// One task is drawn from each equal part of the listing, and stands for that part.
static bool read_sample(struct ht_suspensions *suspensions, struct ht_remote_stack *stack, int tid,
                        int64_t elapsed_ns) {
    size_t count = stack->tasks.all.count, parts = ht_min(count, (size_t)MOST_READ);
    bool has_any = false;
    for (size_t part = 0; part < parts; part++) {
        size_t first = part * count / parts, size = (part + 1) * count / parts - first;
        uint32_t node = ht_remote_stack_of_task(stack, tid, first + ht_hash_mix(++suspensions->draws) % size);
        if (node)
            charge(suspensions, node, elapsed_ns * (int64_t)size);
        has_any |= node != 0;
    }
    return has_any;
}

void ht_suspensions_sample(struct ht_suspensions *suspensions, struct ht_waiters *waiters,
                           struct ht_remote_stack *stack, int64_t now_ns) {
    if (now_ns < suspensions->due_ns)
        return;
    int64_t elapsed_ns = suspensions->sampled_ns ? now_ns - suspensions->sampled_ns : 0;
    int tid = stack->interpreter.layout ? living_thread(waiters) : 0;
    suspensions->sampled_ns = now_ns;
    if (!tid || !may_have_tasks(suspensions, stack->code.interner->capture))
        return;
    int64_t started_ns = ht_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    bool was_found = stack->tasks.set || stack->tasks.list_offset;
    ht_remote_tasks_list(&stack->tasks, &stack->interpreter, tid);
    waiters->has_suspended_tasks = read_sample(suspensions, stack, tid, elapsed_ns);
    // Finding them is done once, and short programs cannot wait for it to be paid for.
    if (was_found || !stack->tasks.all.count)
        suspensions->due_ns = now_ns + REST_PER_ROUND * (ht_clock_ns(CLOCK_THREAD_CPUTIME_ID) - started_ns);
}

static uint32_t thread_of_tasks(const struct ht_suspensions *suspensions, struct ht_waiters *waiters) {
    ht_vector_each (waiter, &waiters->all)
        if (waiter->task.tid == suspensions->loop_tid && waiter->loop_node)
            return ht_waiters_thread(waiters, waiter);
    return ht_ledger_time_thread(&waiters->reader->time, "[tasks]");
}

void ht_suspensions_save(struct ht_suspensions *suspensions, struct ht_waiters *waiters) {
    if (!suspensions->unsaved.count)
        return;
    struct ht_ledger_reader *reader = waiters->reader;
    uint32_t thread = thread_of_tasks(suspensions, waiters);
    ht_vector_each (each, &suspensions->unsaved)
        if (each->time.ns > 0)
            ht_pending_step(reader->rows.pending, HT_SERIES_WAIT_TIME,
                            ht_ledger_time_row(&reader->time, thread, each->node), each->time);
    suspensions->unsaved.count = 0;
    ht_map_free(&suspensions->unsaved_ids);
}
