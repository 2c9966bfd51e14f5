// Learns where each thread was started, and what it is called.
#include <stdarg.h>
#include <sys/prctl.h>

#include "agent/gate.h"
#include "agent/next.h"
#include "agent/python.h"
#include "agent/stack_table.h"
#include "agent/walker.h"

// Threads that start their own successors would otherwise make ever deeper stacks.
enum { MAX_ORIGIN_DEPTH = 4 };

static void *run_thread(void *record) {
    struct ht_thread *thread = record;
    void *(*routine)(void *) = thread->routine;
    void *argument = thread->argument;
    ht_set_busy(true);
    if (ht_tls.thread) // A signal handler got here first.
        ht_thread_discard(thread);
    else
        ht_thread_attach(thread);
    ht_set_busy(false);
    return routine(argument);
}

static struct ht_thread *prepare_new_thread(const void *hook_frame) {
    ht_python_watch();
    struct ht_thread *creator = ht_tls.thread, *thread = ht_thread_create();
    if (thread) {
        uint8_t depth = creator->origin_depth % MAX_ORIGIN_DEPTH;
        thread->origin =
            ht_node_child(ht_walk(creator, hook_frame, depth ? creator->origin : 0, ht_settings.native_frames),
                          ht_markers.thread_start);
        thread->origin_depth = depth + 1;
        ht_python_name_new_thread(thread->name, sizeof thread->name);
    }
    return thread;
}

HT_EXPORT int pthread_create(pthread_t *handle, const pthread_attr_t *attributes, void *(*routine)(void *),
                             void *argument) {
    ht_next_require();
    struct ht_thread *thread = NULL;
    if (ht_enter()) {
        thread = prepare_new_thread(HT_CALLER());
        ht_leave();
    }
    if (!thread)
        return ht_next.pthread_create(handle, attributes, routine, argument);

    thread->routine = routine;
    thread->argument = argument;
    uint64_t serial = thread->serial;
    int error = ht_next.pthread_create(handle, attributes, run_thread, thread);
    ht_set_busy(true);
    if (error)
        ht_thread_discard(thread);
    else // The caller may name the thread before it has begun to run.
        ht_thread_set_handle(thread, serial, handle);
    ht_set_busy(false);
    return error;
}

static void note_name(pthread_t handle, const char *name) {
    if (ht_enter()) {
        ht_thread_rename(handle, name);
        ht_leave();
    }
}

HT_EXPORT int pthread_setname_np(pthread_t handle, const char *name) {
    ht_next_require();
    int error = ht_next.pthread_setname_np(handle, name);
    if (!error)
        note_name(handle, name);
    return error;
}

HT_EXPORT int prctl(int option, ...) {
    unsigned long words[4];
    va_list arguments;
    va_start(arguments, option);
    for (size_t i = 0; i < HT_COUNT(words); i++)
        words[i] = va_arg(arguments, unsigned long);
    va_end(arguments);

    ht_next_require();
    int result = ht_next.prctl(option, words[0], words[1], words[2], words[3]);
    char name[16];
    if (option == PR_SET_NAME && !result && !ht_next.prctl(PR_GET_NAME, name))
        note_name(pthread_self(), name);
    return result;
}
