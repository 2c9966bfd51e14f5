// Learns where each thread was started, and what it is called.
#include <errno.h>
#include <stdarg.h>

#include "agent/core/rlimits.h"
#include "agent/core/system.h"
#include "agent/hooks/parts.h"
#include "agent/hooks/python_modules.h"
#include "agent/loader/next.h"
#include "agent/stacks/handoffs.h"
#include "agent/stacks/python_threads.h"
#include "agent/stacks/walker.h"
#include "agent/store/stack_table.h"
#include "agent/threads/gate.h"
#include "agent/time/signal.h"
#include "agent/time/timers.h"

// Threads that start their own successors would otherwise make ever deeper stacks.
enum { MAX_ORIGIN_DEPTH = 4 };

static void *run_thread(void *record) {
    struct ht_thread *thread = record;
    void *(*routine)(void *) = thread->routine;
    void *argument = thread->argument;
    size_t stack_bytes = thread->stack_bytes;
    uint32_t creator_node = thread->creator_node;
    thread->argument = NULL; // Until now it counts as a root in a snapshot.
    ht_set_guard(true);
    if (ht_tls.thread) // A signal handler got here first.
        ht_thread_discard(thread);
    else
        ht_thread_attach(thread);
    ht_set_guard(false);
    // glibc puts a thread's descriptor in the last page of its stack.
    uintptr_t top = ht_round_up((uintptr_t)pthread_self(), ht_page_size());
    if (stack_bytes)
        ht_label_stack(top - ht_round_up(stack_bytes, ht_page_size()), top, creator_node);
    return routine(argument);
}

static void set_origin(struct ht_thread *thread, struct ht_thread *creator, const void *hook_frame) {
    uint8_t depth = creator->origin_depth % MAX_ORIGIN_DEPTH;
    uint32_t starter =
        ht_walk_for(creator, hook_frame, (union ht_work){0}, depth ? creator->origin : 0, ht_settings.native_frames);
    thread->creator_node = starter;
    thread->base = thread->origin = ht_node_child(starter, ht_markers.thread_start);
    thread->origin_depth = depth + 1;
}

// 0 if the program provides the stack.
static size_t stack_bytes_for(const pthread_attr_t *attributes) {
    pthread_attr_t defaults;
    pthread_attr_init(&defaults);
    attributes = attributes ? attributes : &defaults;
    void *start;
    size_t given_bytes, bytes;
    pthread_attr_getstack(attributes, &start, &given_bytes);
    pthread_attr_getstacksize(attributes, &bytes);
    pthread_attr_destroy(&defaults);
    return (uintptr_t)start + given_bytes ? 0 : bytes;
}

static struct ht_thread *record_for(const pthread_attr_t *attributes, void *(*routine)(void *), void *argument,
                                    const void *hook_frame) {
    if (!ht_enter())
        return NULL;
    ht_python_watch();
    struct ht_thread *creator = ht_tls.thread, *thread = ht_thread_create();
    if (thread) {
        thread->routine = routine;
        thread->argument = argument;
        thread->stack_bytes = stack_bytes_for(attributes);
        ht_python_name_new_thread(thread->name, sizeof thread->name);
        ht_python_modules_note_thread_start();
        set_origin(thread, creator, hook_frame);
        struct ht_thread_pool *pool = ht_hook_thread_pool_of((uintptr_t)routine, argument);
        if (pool)
            ht_handoff_enlist(thread, creator, pool, hook_frame);
    }
    ht_leave();
    return thread;
}

static void after_creating(struct ht_thread *thread, uint64_t serial, const pthread_t *handle, int error) {
    ht_set_guard(true);
    if (error)
        ht_thread_discard(thread);
    else // The caller may name the thread before it has begun to run.
        ht_thread_set_handle(thread, serial, handle);
    if (ht_load(ht_agent.is_timing))
        ht_time_signal_reclaim();
    ht_set_guard(false);
    ht_rlimits_check();
}

// After a thread could not be created. Its stack may be what there was no room for.
static bool has_made_room(const pthread_attr_t *attributes) {
    return ht_rlimits_make_room(stack_bytes_for(attributes), false);
}

HT_EXPORT int pthread_create(pthread_t *handle, const pthread_attr_t *attributes, void *(*routine)(void *),
                             void *argument) {
    struct ht_thread *thread = record_for(attributes, routine, argument, HT_CALLER());
    if (!thread)
        return ht_next.pthread_create(handle, attributes, routine, argument);
    uint64_t serial = thread->serial;
    int error = ht_next.pthread_create(handle, attributes, run_thread, thread);
    after_creating(thread, serial, handle, error);
    if (error == EAGAIN && has_made_room(attributes))
        return ht_next.pthread_create(handle, attributes, routine, argument);
    return error;
}

// A routine that returns an int returns it in the same register.
HT_EXPORT int thrd_create(thrd_t *handle, thrd_start_t routine, void *argument) {
    struct ht_thread *thread = record_for(NULL, (void *)routine, argument, HT_CALLER());
    if (!thread)
        return ht_next.thrd_create(handle, routine, argument);
    uint64_t serial = thread->serial;
    int error = ht_next.thrd_create(handle, (void *)run_thread, thread);
    after_creating(thread, serial, handle, error);
    if (error && has_made_room(NULL))
        return ht_next.thrd_create(handle, routine, argument);
    return error;
}

// The last three arguments are read only if the flags ask for them.
HT_EXPORT int clone(int (*routine)(void *), void *stack, int flags, void *argument, ...) {
    va_list arguments;
    va_start(arguments, argument);
    void *parent_tid = va_arg(arguments, void *), *storage = va_arg(arguments, void *);
    void *child_tid = va_arg(arguments, void *);
    va_end(arguments);

    int tid = HT_NEXT(clone)(routine, stack, flags, argument, parent_tid, storage, child_tid);
    if (tid > 0 && flags & CLONE_THREAD && ht_load(ht_agent.is_timing) && ht_enter()) {
        ht_timers_adopt(tid);
        ht_leave();
    }
    return tid;
}

static void note_name(pthread_t handle, const char *name) {
    if (ht_enter()) {
        ht_thread_rename(handle, name);
        ht_upcall_poll_timers();
        ht_leave();
    }
}

HT_EXPORT int pthread_setname_np(pthread_t handle, const char *name) {
    int error = HT_NEXT(pthread_setname_np)(handle, name);
    if (!error)
        note_name(handle, name);
    return error;
}

// Taking a sample, and even returning from the handler, makes system calls that a filter might kill the program for.
static void enter_sandbox(void) {
    if (ht_load(ht_is_sandboxed))
        return;
    // A child of vfork would mark its parent. A forked child that has not started its agent has no pid here, and its
    // own memory.
    if (ht_agent.pid && !ht_is_agents_process()) {
        ht_exec_note_sandboxed_child();
        return;
    }
    if (ht_load(ht_agent.is_timing) && ht_enter()) {
        ht_ledger_note(HT_NOTE_SANDBOXED);
        ht_timers_stop();
        ht_leave();
    }
    ht_store(ht_is_sandboxed, true);
}

HT_EXPORT int prctl(int option, ...) {
    unsigned long words[4];
    va_list arguments;
    va_start(arguments, option);
    for (size_t i = 0; i < HT_COUNT(words); i++)
        words[i] = va_arg(arguments, unsigned long);
    va_end(arguments);

    // A filter needs one of these first, even if it is then installed by a raw system call.
    if (option == PR_SET_SECCOMP || option == PR_SET_NO_NEW_PRIVS)
        enter_sandbox();
    int result = HT_NEXT(prctl)(option, words[0], words[1], words[2], words[3]);
    if (option == PR_SET_CHILD_SUBREAPER && !result && words[0] && ht_enter()) {
        ht_store(ht_ledger.header->snapshots.adopts_orphans, true);
        ht_leave();
    }
    char name[16] = "";
    if (option == PR_SET_NAME && !result) {
        memcpy(name, (const char *)words[0], strnlen((const char *)words[0], sizeof name - 1));
        note_name(pthread_self(), name);
    }
    return result;
}
