#include "recorder/deathwatch.h"

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/proc_text.h"
#include "recorder/proc.h"

// Headers older than Linux 5.3 lack it. The number is the same on every processor.
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

enum { STAT_BYTES = 1024 };

bool ht_deathwatch_init(struct ht_deathwatch *watch, int pid, struct ht_error *error) {
    *watch = (struct ht_deathwatch){(int)syscall(SYS_pidfd_open, pid, 0), pid};
    watch->has_pidfd = watch->fd >= 0;
    if (watch->has_pidfd)
        return true;
    if (kill(pid, 0) && errno == ESRCH)
        return ht_fail_os(error, errno, "cannot record process %d", pid);
    char stat[STAT_BYTES];
    ht_proc_read(pid, "stat", stat, sizeof stat);
    watch->start_ticks = ht_stat_number(stat, HT_STAT_START_TIME);
    struct timespec period = {.tv_nsec = 50 * HT_MILLISECOND};
    watch->fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    return (watch->fd >= 0 && !timerfd_settime(watch->fd, 0, &(struct itimerspec){period, period}, NULL)) ||
           ht_fail_os(error, errno, "cannot watch process %d", pid);
}

bool ht_deathwatch_has_died(const struct ht_deathwatch *watch, bool is_readable) {
    if (watch->has_pidfd)
        return is_readable;
    uint64_t expiries;
    if (is_readable && read(watch->fd, &expiries, sizeof expiries) < 0)
        return false;
    char stat[STAT_BYTES];
    if (!ht_proc_read(watch->pid, "stat", stat, sizeof stat))
        return kill(watch->pid, 0) && errno == ESRCH;
    // A process whose first thread has ended looks like a zombie too.
    bool is_zombie = ht_stat_state(stat) == 'Z' && ht_stat_number(stat, HT_STAT_THREADS) <= 1;
    return is_zombie || ht_stat_number(stat, HT_STAT_START_TIME) != watch->start_ticks;
}
