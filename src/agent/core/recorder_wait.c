#include "agent/core/recorder_wait.h"

#include <poll.h>

#include "agent/core/clock.h"
#include "base/proc_text.h"

#define LOOK_EVERY_NS (100 * HT_MILLISECOND)

int64_t ht_stopwatch_read(struct ht_stopwatch *stopwatch) {
    int64_t now_ns = ht_precise_now_ns();
    if (stopwatch->last_ns)
        stopwatch->waited_ns += ht_min(now_ns - stopwatch->last_ns, 2 * LOOK_EVERY_NS);
    stopwatch->last_ns = now_ns;
    return stopwatch->waited_ns;
}

struct activity {
    char state; // 0 if the process cannot be seen.
    uint64_t cpu_ticks;
};

static struct activity activity_of(int pid) {
    if (pid <= 0 || ht_load(ht_is_sandboxed))
        return (struct activity){0};
    char path[sizeof "/proc/2147483647/stat"], stat[256];
    char *start = memcpy(path + sizeof path - sizeof "/stat", "/stat", sizeof "/stat");
    for (; pid; pid /= 10)
        *--start = (char)('0' + pid % 10);
    for (const char *folder = "/proc/", *end = folder + strlen(folder); end > folder;)
        *--start = *--end;
    ht_read_small_file(start, stat, sizeof stat);
    return (struct activity){ht_stat_state(stat),
                             ht_stat_number(stat, HT_STAT_USER_TIME) + ht_stat_number(stat, HT_STAT_SYSTEM_TIME)};
}

// A healthy recorder is idle while it syncs its file, and for up to 2.5 s while it pushes its last profile. One that
// cannot be seen may be reading symbols.
static int64_t patience_ns(char state) {
    if (!state)
        return 30 * HT_SECOND;
    return state == 'T' || state == 't' ? HT_SECOND : 5 * HT_SECOND;
}

bool ht_recorder_await(long connection, int pid) {
    struct ht_stopwatch idle = {0};
    struct pollfd answer = {(int)connection, POLLIN};
    for (uint64_t cpu_ticks = 0;;) {
        if (ht_syscall(SYS_ppoll, &answer, 1, &(struct timespec){.tv_nsec = LOOK_EVERY_NS}, NULL) > 0)
            return true;
        struct activity activity = activity_of(pid);
        if (activity.state == 'R' || activity.cpu_ticks != cpu_ticks)
            idle = (struct ht_stopwatch){0};
        cpu_ticks = activity.cpu_ticks;
        if (ht_stopwatch_read(&idle) >= patience_ns(activity.state))
            return false;
    }
}
