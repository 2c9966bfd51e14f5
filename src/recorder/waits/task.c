#include "recorder/waits/task.h"

#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "arch/calls.h"
#include "base/clock.h"
#include "base/proc.h"
#include "base/text.h"

// The name of one of the thread's files, under its process's folder.
static struct ht_proc_path name_of(const struct ht_task *task, const char *file) {
    struct ht_proc_path name;
    (void)snprintf(name.text, sizeof name.text, "task/%d/%s", task->tid, file);
    return name;
}

// Leaves the cause of a failure in errno.
static bool read_text(int fd, char *text, size_t capacity) {
    ssize_t length = fd < 0 ? -1 : pread(fd, text, capacity - 1, 0);
    text[ht_max(length, 0)] = '\0';
    return length > 0;
}

int ht_task_blocking(const struct ht_task *task, struct ht_blocking *blocking) {
    *blocking = (struct ht_blocking){0};
    char text[256];
    ht_auto_close int fd = ht_proc_open(task->pid, name_of(task, "syscall").text);
    if (!read_text(fd, text, sizeof text))
        return errno;
    if (ht_starts_with(text, "running"))
        return 0;
    struct ht_blocked_call call = ht_blocked_call_parse(text);
    blocking->sp = call.sp;
    blocking->pc = ht_blocked_pc(call.number, call.arguments, call.pc + (call.number < 0));
    blocking->call = call.number;
    blocking->futex = call.number == SYS_futex ? call.arguments[0] : 0;
    return blocking->sp ? 0 : ESRCH;
}

bool ht_task_status(const struct ht_task *task, struct ht_task_status *status) {
    char text[8192];
    if (!ht_proc_read(task->pid, name_of(task, "status").text, text, sizeof text))
        return false;
    *status = (struct ht_task_status){.own_tid = ht_innermost_pid(text, task->tid),
                                      .sleeps = ht_labelled_number(text, "\nvoluntary_ctxt_switches:"),
                                      .is_running = strstr(text, "\nState:\tR"),
                                      .is_dead = !strstr(text, "\nVmSize:")};
    const char *name = text + strcspn(text, "\t") + 1;
    (void)snprintf(status->name, sizeof status->name, "%.*s", (int)strcspn(name, "\n"), name);
    return true;
}

// For kernels without CONFIG_SCHED_INFO.
static bool read_coarse_clocks(const struct ht_task *task, struct ht_task_clocks *clocks) {
    char stat[1024], status[8192];
    if (!ht_proc_read(task->pid, name_of(task, "stat").text, stat, sizeof stat) ||
        !ht_proc_read(task->pid, name_of(task, "status").text, status, sizeof status))
        return false;
    uint64_t ticks = ht_stat_number(stat, HT_STAT_USER_TIME) + ht_stat_number(stat, HT_STAT_SYSTEM_TIME);
    *clocks = (struct ht_task_clocks){.cpu_ns = (int64_t)ticks * (HT_SECOND / sysconf(_SC_CLK_TCK)),
                                      .turns = ht_labelled_number(status, "\nvoluntary_ctxt_switches:") +
                                               ht_labelled_number(status, "\nnonvoluntary_ctxt_switches:"),
                                      .is_coarse = true};
    return true;
}

// Ledgers need descriptors more.
static bool can_spare(int fd) {
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)fd < limit.rlim_cur / 2;
}

bool ht_task_clocks(struct ht_task *task, struct ht_task_clocks *clocks) {
    ht_auto_close int fd = task->clocks_fd < 0 ? ht_proc_open(task->pid, name_of(task, "schedstat").text) : -1;
    if (fd >= 0 && can_spare(fd))
        task->clocks_fd = ht_take_fd(&fd);
    char text[80];
    if (!read_text(ht_max(fd, task->clocks_fd), text, sizeof text))
        return task->clocks_fd < 0 && read_coarse_clocks(task, clocks);
    uint64_t numbers[3];
    const char *next = text;
    for (size_t i = 0; i < HT_COUNT(numbers); i++) {
        numbers[i] = ht_scan_number(&next, 10);
        next += *next == ' ';
    }
    *clocks = (struct ht_task_clocks){(int64_t)numbers[0], (int64_t)numbers[1], numbers[2]};
    return clocks->turns || read_coarse_clocks(task, clocks);
}
