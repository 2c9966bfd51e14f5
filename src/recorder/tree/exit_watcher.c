#include "recorder/tree/exit_watcher.h"

#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/proc.h"

// Headers older than Linux 5.3 lack it. The number is the same on every processor.
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

bool ht_exit_watcher_init(struct ht_exit_watcher *watch, int pid, struct ht_error *error) {
    *watch = (struct ht_exit_watcher){(int)syscall(SYS_pidfd_open, pid, 0), pid};
    watch->has_pidfd = watch->fd >= 0;
    if (watch->has_pidfd)
        return true;
    if (ht_pid_is_unused(pid))
        return ht_fail_os(error, errno, "cannot record process %d", pid);
    watch->start_ticks = ht_proc_stat_number(pid, HT_STAT_START_TIME);
    struct timespec period = {.tv_nsec = 50 * HT_MILLISECOND};
    watch->fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    return (watch->fd >= 0 && !timerfd_settime(watch->fd, 0, &(struct itimerspec){period, period}, NULL)) ||
           ht_fail_os(error, errno, "cannot watch process %d", pid);
}

bool ht_exit_watcher_has_died(const struct ht_exit_watcher *watch, bool is_readable) {
    if (watch->has_pidfd)
        return is_readable;
    uint64_t expiries;
    if (is_readable && read(watch->fd, &expiries, sizeof expiries) < 0)
        return false;
    struct ht_proc_stat stat = ht_proc_stat(watch->pid);
    if (!*stat.text)
        return ht_pid_is_unused(watch->pid);
    // A process whose first thread has ended looks like a zombie too.
    bool is_zombie = ht_stat_state(stat.text) == 'Z' && ht_stat_number(stat.text, HT_STAT_THREADS) <= 1;
    return is_zombie || ht_stat_number(stat.text, HT_STAT_START_TIME) != watch->start_ticks;
}
