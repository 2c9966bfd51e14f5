// A waiting thread is read as --wall reads it, and notices nothing. A running one is stopped for that long.
#include "recorder/attach/dump.h"

#include "base/clock.h"
#include "base/proc.h"
#include "ledger/handshake.h"
#include "recorder/attach/stop.h"
#include "recorder/attach/target.h"
#include "recorder/waits/objects.h"
#include "recorder/waits/stack.h"

enum { MOST_TRIES = 20 };

// Py_Version came with 3.11, and Py_NewRef with 3.10.
static unsigned minor_version_of(const struct ht_loaded_object *python) {
    uint64_t version = 0;
    if (ht_remote_read(python->memory, ht_loaded_symbol(python, "Py_Version").start, &version, sizeof version))
        return version >> 16 & UINT8_MAX;
    return ht_loaded_symbol(python, "Py_NewRef").start ? 10 : 0;
}

static struct ht_process_description describe(const struct ht_target *target) {
    struct ht_runtime runtime = ht_target_runtime(target);
    struct ht_address_range python = ht_loaded_symbol(&runtime.python, "_PyRuntime");
    struct ht_process_description description = {.link_maps = runtime.link_maps,
                                                 .python_runtime = python.start,
                                                 .python_runtime_bytes = python.end - python.start,
                                                 .python_minor = python.start ? minor_version_of(&runtime.python) : 0,
                                                 .native_frames = HT_NATIVE_ALWAYS,
                                                 .depth = HT_MAX_DEPTH};
    if (description.python_minor >= 13)
        ht_remote_read(target->memory, python.start + HT_PYTHON_RUNTIME_FREE_THREADED, &description.is_free_threaded,
                       sizeof description.is_free_threaded);
    return description;
}

// Returns false if the thread is running, or has run meanwhile.
static bool read_if_still(struct ht_remote_stack *stack, struct ht_task *task) {
    struct ht_task_clocks before, after;
    struct ht_blocking blocking, again;
    return ht_task_clocks(task, &before) && !ht_task_blocking(task, &blocking) && blocking.sp &&
           ht_remote_stack_read(stack, task->tid, &blocking, 0) && !ht_task_blocking(task, &again) &&
           ht_task_clocks(task, &after) && before.turns == after.turns && memcmp(&blocking, &again, sizeof again) == 0;
}

static bool read_stopped(struct ht_remote_stack *stack, struct ht_task *task) {
    struct ht_stop stop;
    if (ht_disturbance_of(task->tid) != HT_DISTURBS_RUNNING || ht_stop_thread(&stop, task->tid))
        return false;
    bool is_read = read_if_still(stack, task);
    ht_stop_release(&stop);
    return is_read;
}

struct naming {
    const struct ht_remote_interpreter *interpreter;
    char name[HT_THREAD_NAME_BYTES];
};

static void read_python_name(void *context) {
    struct naming *naming = context;
    const struct ht_remote_interpreter *interpreter = naming->interpreter;
    const void *outermost = interpreter->calls.items[interpreter->calls.count - 1].frame;
    ht_python_thread_name(interpreter->layout, ht_remote_dict_next(interpreter->layout), outermost, naming->name,
                          sizeof naming->name - 1);
}

// The name of the thread that was read last.
static uint32_t name_of(const struct ht_remote_stack *stack, const struct ht_task *task, const char *kernels_name) {
    struct naming naming = {&stack->interpreter};
    if (stack->interpreter.calls.count && task->tid == task->pid)
        return ht_interner_string(stack->code.interner, HT_PYTHON_MAIN_THREAD);
    bool has_name = stack->interpreter.calls.count && ht_remote_try(read_python_name, &naming) && *naming.name;
    return ht_interner_string(stack->code.interner, has_name ? naming.name : kernels_name);
}

static void dump_thread(struct ht_dump *dump, struct ht_remote_stack *stack, int tid) {
    struct ht_task task = {dump->pid, tid, -1};
    struct ht_task_status status;
    if (!ht_task_status(&task, &status) || status.is_dead)
        return;
    struct ht_dumped_thread thread = {tid, HT_THREAD_WAITING};
    ht_remote_stack_prepare(stack, tid);
    bool is_read = false;
    for (unsigned tries = 0; !is_read && tries < MOST_TRIES; tries++) {
        thread.state = read_if_still(stack, &task) ? HT_THREAD_WAITING : HT_THREAD_RUNNING;
        is_read = thread.state == HT_THREAD_WAITING || read_stopped(stack, &task);
    }
    if (strchr("Tt", ht_proc_state(tid)) && thread.state == HT_THREAD_WAITING)
        thread.state = HT_THREAD_STOPPED;
    // A thread that a debugger has cannot be stopped, but its Python frames can be read as it runs.
    is_read = is_read || ht_remote_stack_read(stack, tid, &(struct ht_blocking){0}, 0);
    stack->interpreter.calls.count *= is_read;
    thread.node = is_read ? ht_remote_stack_node(stack, 0, 0) : 0;
    thread.name = name_of(stack, &task, status.name);
    ht_vector_push(&dump->threads, thread);
    ht_close_at(&task.clocks_fd);
}

static int most_first(const void *a, const void *b) {
    const struct ht_dumped_tasks *first = a, *second = b;
    return ht_order(second->count, first->count) ?: ht_order(first->node, second->node);
}

static void dump_tasks(struct ht_dump *dump, struct ht_remote_stack *stack, int tid) {
    ht_auto_map struct ht_map ids = {0};
    ht_remote_tasks_list(&stack->tasks, &stack->interpreter, tid);
    for (size_t i = 0; i < stack->tasks.all.count; i++) {
        uint32_t node = ht_remote_stack_of_task(stack, tid, i);
        if (!node)
            continue;
        uint32_t *id = ht_map_insert(&ids, node);
        *id = *id ? *id : (uint32_t)ht_vector_push(&dump->tasks, (struct ht_dumped_tasks){node}) + 1;
        dump->tasks.items[*id - 1].count++;
    }
    ht_vector_sort(&dump->tasks, most_first);
}

static void dump_target(struct ht_dump *dump, const struct ht_target *target, bool reads_source) {
    struct ht_interner interner = {&dump->capture, .resolver = ht_resolver_create(reads_source)};
    ht_name_as_target(target, &interner);
    ht_auto_vector ht_buffer arguments = ht_proc_contents(target->live_tid, "cmdline");
    uint32_t command = ht_interner_command(&interner, (const char *)arguments.items, arguments.count - 1);
    ht_capture_run(&dump->capture)->command = command;

    struct ht_remote_stack stack = {
        .code = {&interner, target->pid},
        .interpreter = {&interner, ht_proc_load_time(target->pid, ht_clock_ns(CLOCK_REALTIME))}};
    struct ht_process_description description = describe(target);
    ht_remote_stack_describe(&stack, &description);
    ht_auto_vector ht_ids tids = ht_proc_threads(target->pid);
    ht_vector_each (tid, &tids)
        dump_thread(dump, &stack, (int)*tid);
    dump_tasks(dump, &stack, target->live_tid);
    if (description.python_runtime && !stack.interpreter.layout)
        ht_capture_warn(&dump->capture, "heaptide does not know this Python, so its stacks are native");
    ht_remote_stack_deinit(&stack);

    ht_interner_resolve(&interner, true);
    ht_resolver_destroy(interner.resolver);
    ht_interner_deinit(&interner);
}

bool ht_dump_process(struct ht_dump *dump, int pid, bool reads_source, struct ht_error *error) {
    *dump = (struct ht_dump){.pid = pid};
    ht_capture_init(&dump->capture);
    struct ht_target target;
    bool is_readable = ht_target_init_for_reading(&target, pid, error);
    if (is_readable)
        dump_target(dump, &target, reads_source);
    ht_target_deinit(&target);
    return (is_readable && (dump->threads.count || ht_fail(error, "it has ended"))) ||
           ht_fail_while(error, "cannot read process %d", pid);
}
