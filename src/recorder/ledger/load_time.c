#include "recorder/ledger/load_time.h"

#include "base/clock.h"
#include "base/file.h"
#include "recorder/tree/proc.h"

enum { FORKED_WITHOUT_EXEC = 0x40 }; // PF_FORKNOEXEC

static bool stat_program(int pid, struct stat *status) {
    ht_auto_free char *path = ht_format("/proc/%d/exe", pid);
    return stat(path, status) == 0;
}

// The process whose code a forked worker runs, or 0. A daemon's parent is another program.
static int forked_from(int pid, const struct ht_proc_stat *stat) {
    struct ht_proc_status status;
    struct stat own, parents;
    bool is_copy = ht_stat_number(stat->text, HT_STAT_FLAGS) & FORKED_WITHOUT_EXEC && ht_proc_status(pid, &status) &&
                   stat_program(pid, &own) && stat_program(status.parent, &parents) && ht_is_same_file(&own, &parents);
    return is_copy ? status.parent : 0;
}

int64_t ht_load_time_of(int pid, int64_t fallback_ns) {
    int64_t start_ticks = 0;
    while (pid) {
        struct ht_proc_stat stat = ht_proc_stat(pid);
        start_ticks = *stat.text ? (int64_t)ht_stat_number(stat.text, HT_STAT_START_TIME) : start_ticks;
        pid = forked_from(pid, &stat);
    }
    // The kernel rounds down, and a script may have been written just before its process started.
    int64_t since_boot_ns = (start_ticks + 1) * (HT_SECOND / sysconf(_SC_CLK_TCK));
    return start_ticks ? ht_clock_ns(CLOCK_REALTIME) - ht_clock_ns(CLOCK_BOOTTIME) + since_boot_ns : fallback_ns;
}

int64_t ht_load_time_of_image(const struct ht_ledger_reader *follower, const ht_ledger_readers *others) {
    int64_t origin_unix_ns = ht_clock_ns(CLOCK_REALTIME) - (ht_now_ns() - follower->origin_ns);
    if (!follower->is_forked && !follower->map.memory.header->may_have_earlier_blocks)
        return origin_unix_ns + follower->start_ns;
    for (size_t i = follower->is_forked ? others->count : 0; i--;)
        if (others->items[i]->pid == follower->parent_pid && others->items[i]->start_ns <= follower->start_ns)
            return others->items[i]->rows.stacks.loaded_ns;
    return ht_min(ht_load_time_of(follower->pid, origin_unix_ns), origin_unix_ns);
}
