#include "agent/threads/thread.h"

#include <sys/prctl.h>

#include "agent/core/lock.h"
#include "agent/core/pages.h"
#include "agent/core/system.h"
#include "agent/store/slots.h"

extern void *__libc_stack_end; // NOLINT(bugprone-reserved-identifier): the loader's name for it.

enum { KERNEL_NAME_LENGTH = 15 };

// Under the lock.
static struct ht_thread *threads, *unused_threads;
static uint64_t serials;

static pthread_t main_thread; // The thread with the process's first stack, which a forked child may lack.

struct ht_thread *ht_thread_create(void) {
    if (!ht_lock())
        return NULL;
    struct ht_thread *thread = unused_threads;
    if (thread) {
        unused_threads = thread->next_unused;
    } else if ((thread = ht_pages_take(sizeof *thread))) { // NOLINT(bugprone-assignment-in-if-condition)
        thread->next = threads;
        ht_release(threads, thread); // With the acquire in ht_threads.
        ht_peak_register(&thread->counter);
    }
    if (thread) {
        thread->serial = ++serials;
        thread->base = thread->origin = thread->origin_depth = 0;
        thread->member = (struct ht_thread_pool_member){0};
        thread->routine = NULL;
        thread->name[0] = '\0';
    }
    ht_unlock();
    return thread;
}

// A thread that renames another calls this too, and the fast path does not test `has_right_slot`. So the cached rows
// may be set again only under the lock, and only while the slot is right.
static void forget_slot(struct ht_thread *thread) {
    ht_store(thread->has_right_slot, false);
    ht_store(thread->ready_walker, NULL);
    for (size_t i = 0; i < HT_ALLOCATOR_COUNT; i++) {
        ht_store(thread->stackless_rows[false][i], 0);
        ht_store(thread->stackless_rows[true][i], 0);
    }
}

void ht_thread_discard(struct ht_thread *thread) {
    if (!ht_lock())
        return;
    ht_upcall_release_walker(thread);
    ht_slot_release(thread->slot);
    thread->slot = 0;
    forget_slot(thread);
    thread->handle = 0;
    thread->serial = 0;
    ht_release(thread->is_inside, false); // With the acquire in are_others_inside.
    thread->next_unused = unused_threads;
    unused_threads = thread;
    ht_unlock();
}

void ht_thread_set_handle(struct ht_thread *thread, uint64_t serial, const pthread_t *handle) {
    if (!ht_lock())
        return;
    if (thread->serial == serial && !thread->handle)
        thread->handle = *handle;
    ht_unlock();
}

void ht_thread_attach(struct ht_thread *thread) {
    HT_ASSERT(ht_tls.is_guarded && !ht_tls.thread);
    // glibc puts a thread's descriptor at the top of its stack.
    pthread_t self = pthread_self();
    if (!ht_load(main_thread) && self < (uintptr_t)__builtin_frame_address(0) && ht_syscall(SYS_gettid) == ht_agent.pid)
        ht_store(main_thread, self);
    thread->stack_top = self == ht_load(main_thread) ? (uintptr_t)__libc_stack_end + sizeof(void *) : (uintptr_t)self;
    thread->stack_low = thread->stack_top;
    thread->stack_floor = thread->stack_top - ht_min(thread->stack_top, HT_GIB);
    ht_thread_set_handle(thread, thread->serial, &self);
    ht_tls.thread = thread;
    if (!ht_tls.exited)
        ht_upcall_thread_attached(thread);
}

struct ht_thread *ht_thread_require(void) {
    struct ht_thread *created = ht_tls.thread ? NULL : ht_thread_create();
    if (created)
        ht_thread_attach(created);
    return ht_tls.thread;
}

void ht_thread_detach(void) {
    struct ht_thread *thread = ht_tls.thread;
    ht_tls.thread = NULL;
    if (thread->is_inside)
        ht_peak_retire(&thread->counter);
    ht_thread_discard(thread);
}

bool ht_threads_start(void) {
    threads = unused_threads = NULL;
    serials = 0;
    return ht_thread_require();
}

void ht_threads_reset(void) {
    for (struct ht_thread *thread = threads; thread; thread = thread->next)
        memset(thread->stackless_rows, 0, sizeof thread->stackless_rows);
}

struct ht_thread *ht_threads(void) {
    return ht_acquire(threads); // With the release in ht_thread_create.
}

bool ht_thread_take_slot(struct ht_thread *thread, const char name[HT_THREAD_NAME_BYTES]) {
    if (!ht_lock())
        return false;
    if (!thread->name[0])
        memcpy(thread->name, name, HT_THREAD_NAME_BYTES);
    if (!thread->name[0] && !ht_load(ht_is_sandboxed))
        ht_syscall(SYS_prctl, PR_GET_NAME, thread->name);
    forget_slot(thread);
    ht_slot_release(thread->slot);
    thread->slot = ht_slot_acquire(thread->name);
    ht_store(thread->has_right_slot, thread->slot != 0);
    ht_unlock();
    return thread->slot;
}

void ht_thread_rename(pthread_t handle, const char *name) {
    if (!ht_lock())
        return;
    struct ht_thread *thread = handle == pthread_self() ? ht_tls.thread : threads;
    while (thread && thread->handle != handle)
        thread = thread->next;
    // Python passes on the name that we know in full, cut to what the kernel takes.
    size_t length = strnlen(name, HT_THREAD_NAME_BYTES - 1);
    bool is_cut = thread && length >= KERNEL_NAME_LENGTH - 3 && strlen(thread->name) > KERNEL_NAME_LENGTH &&
                  memcmp(thread->name, name, length) == 0;
    if (thread && !is_cut) {
        memcpy(thread->name, name, length);
        thread->name[length] = '\0';
        if (thread->slot && !ht_slot_rename(thread->slot, thread->name))
            forget_slot(thread);
    }
    ht_unlock();
}

// A stack is readable all the way to its top, and another stack lies beyond a guard page or a gap. Probing runs upward,
// because reading below the first stack would grow it.
bool ht_thread_owns_stack_at(struct ht_thread *thread, uintptr_t address) {
    if (address >= thread->stack_top || address < thread->stack_floor)
        return false;
    uintptr_t low = address & -(uintptr_t)HT_LEAST_PAGE_BYTES;
    for (uintptr_t page = low; page < thread->stack_low; page += HT_LEAST_PAGE_BYTES) {
        if (!ht_is_readable(page)) {
            // The first stack may yet grow to an unreadable page, but never past a readable one.
            thread->stack_floor = page == low ? thread->stack_floor : page;
            return false;
        }
    }
    thread->stack_low = ht_min(thread->stack_low, low);
    return true;
}
