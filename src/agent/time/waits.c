#include "agent/time/waits.h"

#include "agent/core/attachment.h"
#include "agent/core/clock.h"
#include "agent/core/lock.h"
#include "agent/core/system.h"
#include "agent/loader/objects.h"
#include "agent/stacks/modules.h"
#include "agent/stacks/work.h"
#include "agent/time/thread_clock.h"

static struct ht_process_description description;

static void publish(void) {
    struct ht_process_description *published = &ht_ledger.header->waits.description, without_python = description;
    without_python.python_minor = 0;
    *published = without_python;
    ht_release(published->python_minor, description.python_minor); // With ht_remote_stack_describe.
}

static bool is_wanted(void) {
    return ht_settings.samples_waits && !ht_load(ht_is_sandboxed);
}

static void publish_event(const struct ht_thread *thread, pthread_t handle, enum ht_thread_moment moment) {
    int tid = ht_tid_of(handle);
    int64_t cpu_ns = tid ? ht_thread_cpu_ns(tid) : -1;
    if (cpu_ns < 0)
        return;
    struct ht_thread_event event = {.time_ns = ht_precise_now_ns(),
                                    .cpu_ns = cpu_ns,
                                    .work = (uintptr_t)&ht_own_work - pthread_self() + handle,
                                    .tid = tid,
                                    .origin = thread->origin,
                                    .slot = thread->slot,
                                    .is_last = moment == HT_THREAD_ENDS};
    struct ht_ledger_waits *waits = &ht_ledger.header->waits;
    uint32_t number = ht_add(waits->event_count, 1);
    struct ht_thread_event *entry = &waits->events[(number - 1) % HT_LEDGER_THREAD_EVENTS];
    *entry = event;
    ht_release(entry->number, number); // With the acquire in recorder/waits/waiters.c.
}

// A thread that has a slot from an earlier recording will not be prepared again, and so would publish no event.
static void publish_known_threads(void) {
    if (!ht_lock())
        return;
    for (const struct ht_thread *thread = ht_threads(); thread; thread = thread->next)
        if (thread != ht_tls.thread && thread->slot && ht_is_readable(thread->handle))
            publish_event(thread, thread->handle, HT_THREAD_GOES_ON);
    ht_unlock();
}

void ht_waits_start(void) {
    if (!is_wanted())
        return;
    description.agent_code = HT_IS_OWN_LIBRARY ? (uintptr_t)publish : 0;
    description.link_maps = (uintptr_t)_r_debug.r_map;
    description.modules_generation = (uintptr_t)&ht_objects.sites.generation;
    description.code_generation = (uintptr_t)&ht_python.frames.generation;
    description.tags = (uintptr_t)&ht_tags;
    description.native_frames = (uint32_t)ht_settings.native_frames;
    description.depth = (uint32_t)ht_settings.depth;
    publish();
    publish_known_threads();
    if (ht_thread_require())
        ht_waits_publish(HT_THREAD_GOES_ON);
}

void ht_waits_note_interpreter(const struct ht_python_layout *layout, const void *runtime, size_t runtime_bytes) {
    description.python_runtime = (uintptr_t)runtime;
    description.python_runtime_bytes = runtime_bytes;
    description.is_free_threaded = layout->free_threaded;
    description.python_minor = layout->minor;
    if (is_wanted())
        publish();
}

void ht_waits_publish(enum ht_thread_moment moment) {
    if (!is_wanted() || !ht_ledger.header->waits.description.depth || !ht_tls.thread)
        return;
    // Finding a thread's name reads Python's objects, which a borrowed thread may have been changing.
    if (!ht_tls.thread->slot && moment == HT_THREAD_GOES_ON && !ht_thread_is_injected())
        ht_upcall_prepare_thread(); // Which comes back here.
    else
        publish_event(ht_tls.thread, pthread_self(), moment);
}
