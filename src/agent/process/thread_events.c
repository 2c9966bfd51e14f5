#include "agent/process/thread_events.h"

#include "agent/stacks/python_threads.h"
#include "agent/threads/gate.h"
#include "agent/time/timers.h"
#include "agent/time/waits.h"

static pthread_key_t exit_key;

void ht_upcall_thread_attached(struct ht_thread *thread) {
    pthread_setspecific(exit_key, thread);
    ht_timers_begin_thread(thread->routine);
}

HT_COLD struct ht_thread *ht_upcall_prepare_thread(void) {
    struct ht_thread *thread = ht_tls.thread;
    char name[HT_THREAD_NAME_BYTES] = "";
    if (!thread->routine && !thread->slot)
        ht_python_name_own_thread(name, sizeof name);
    if (!ht_thread_take_slot(thread, name))
        return NULL;
    ht_waits_publish(HT_THREAD_GOES_ON);
    return thread;
}

// The program's own destructors may allocate, so ours asks to be called again for as long as glibc will.
static void on_thread_exit(void *value) {
    enum { ROUNDS = 3 };
    uintptr_t round = (uintptr_t)value <= ROUNDS ? (uintptr_t)value + 1 : 1;
    if (round < ROUNDS) {
        pthread_setspecific(exit_key, (void *)round);
        return;
    }
    if (ht_enter())
        ht_waits_publish(HT_THREAD_ENDS);
    else
        ht_set_guard(true);
    ht_timers_end_thread();
    ht_tls.exited = true;
    if (ht_tls.thread)
        ht_thread_detach();
    ht_set_guard(false);
}

bool ht_thread_events_start(void) {
    static bool has_key;
    return has_key = has_key || pthread_key_create(&exit_key, on_thread_exit) == 0;
}
