#include "agent/snapshot/threads.h"

#include <dirent.h>
#include <fcntl.h>

#include "agent/core/system.h"
#include "agent/time/thread_clock.h"

// glibc gives the kernel a list that lies in each thread's descriptor.
static uintptr_t robust_list_of(int tid) {
    uintptr_t list = 0;
    ht_syscall(SYS_get_robust_list, tid, &list, &(size_t){0});
    return list;
}

// The text is "running", or the call's number, its arguments if it is in one, the stack pointer and the pc.
static void read_registers(const char *id, struct ht_walk_thread *thread) {
    char text[256] = "/proc/self/task/";
    size_t length = strlen(text), id_length = strnlen(id, 16);
    memcpy(text + length, id, id_length);
    memcpy(text + length + id_length, "/syscall", sizeof "/syscall");
    ht_read_small_file(text, text, sizeof text);
    uintptr_t words[HT_COUNT(thread->arguments) + 2];
    size_t count = 0;
    for (const char *next = strstr(text, " 0x"); next && count < HT_COUNT(words); next = strstr(next, " 0x")) {
        next += strlen(" 0x");
        words[count++] = ht_scan_number(&next, 16);
    }
    if (count < 2)
        return;
    thread->registers = (struct ht_registers){.sp = words[count - 2], .pc = words[count - 1]};
    memcpy(thread->arguments, words, (count - 2) * sizeof *words);
}

static void note_thread(struct ht_clone_plan *plan, const char *id, uintptr_t own_list) {
    const struct ht_walk_thread *own = &plan->threads[0];
    const char *digits = id;
    int tid = (int)ht_scan_number(&digits, 10);
    if (!tid || tid == own->tid || plan->walk.thread_count == HT_COUNT(plan->threads))
        return;
    uintptr_t list = robust_list_of(tid);
    plan->thread_cpu_ns[plan->walk.thread_count] = ht_thread_cpu_ns(tid);
    struct ht_walk_thread *thread = &plan->threads[plan->walk.thread_count++];
    *thread = (struct ht_walk_thread){tid, list && own_list ? own->descriptor + (list - own_list) : 0};
    read_registers(id, thread);
}

void ht_note_threads(struct ht_clone_plan *plan) {
    struct ht_walk_thread *own = &plan->threads[0];
    own->tid = ht_own_tid();
    own->descriptor = ht_thread_descriptor();
    plan->walk.threads = plan->threads;
    plan->walk.thread_count = 1;
    plan->walk.stack_pointer = own->registers.sp;
    if (plan->request.interrupted_stack) {
        plan->threads[1] = *own;
        plan->threads[1].registers = (struct ht_registers){.sp = plan->request.interrupted_stack};
        plan->walk.thread_count++;
    }
    uintptr_t own_list = robust_list_of(own->tid);
    long folder = ht_syscall(SYS_openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC), length;
    while ((length = ht_syscall(SYS_getdents64, folder, plan->text, sizeof plan->text)) > 0) {
        for (long at = 0; at < length;) {
            const struct dirent64 *entry = (const struct dirent64 *)(plan->text + at);
            note_thread(plan, entry->d_name, own_list);
            at += entry->d_reclen;
        }
    }
    ht_syscall(SYS_close, folder);
}

void ht_check_threads(struct ht_clone_plan *plan) {
    for (size_t i = 0; i < plan->walk.thread_count; i++) {
        struct ht_walk_thread *thread = &plan->threads[i];
        if (thread->tid != plan->threads[0].tid && ht_thread_cpu_ns(thread->tid) != plan->thread_cpu_ns[i])
            thread->registers = (struct ht_registers){0};
    }
}
