#include "agent/time/timer_table.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "agent/core/pages.h"
#include "agent/core/state.h"
#include "agent/core/system.h"
#include "agent/time/signal.h"
#include "agent/time/thread_clock.h"
#include "base/clock.h"
#include "stack/memory.h"

#define THREADS_FOLDER "/proc/self/task"

enum { MOST_TIMERS = HT_LEDGER_SLOTS };

static struct {
    size_t count, living;
    int64_t ns_until_update;
    _Alignas(8) char folder_entries[2048];
    struct ht_timer timers[MOST_TIMERS];
} *table;

bool ht_timer_table_start(void) {
    table = ht_pages_take(sizeof *table);
    return table;
}

int64_t ht_timer_period_ns(void) {
    return HT_SECOND / (int64_t)ht_settings.cpu_rate;
}

size_t ht_timer_count(void) {
    return ht_acquire(table->count); // With the release in ht_timer_add.
}

struct ht_timer *ht_timer_at(size_t index) {
    return &table->timers[index % MOST_TIMERS];
}

struct ht_timer *ht_timer_of(int tid) {
    for (struct ht_timer *timer = table->timers; timer < table->timers + table->count; timer++)
        if (timer->tid == tid)
            return timer;
    return NULL;
}

struct ht_timer *ht_timer_add(int tid, bool is_new, bool is_adopted) {
    struct ht_timer *timer = ht_timer_of(0);
    if (!timer && table->count == MOST_TIMERS)
        return NULL;
    timer = timer ? timer : &table->timers[table->count];
    *timer = (struct ht_timer){.is_adopted = is_adopted, .charged_ns = is_new ? 0 : ht_thread_cpu_ns(tid)};
    if (timer->charged_ns < 0)
        return NULL;
    size_t index = (size_t)(timer - table->timers);
    // Release, with the acquires in ht_timer_take_ns, on_timer and ht_timer_count: the timer is filled in.
    ht_release(timer->tid, tid);
    ht_release(table->count, ht_max(table->count, index + 1));
    table->living++;
    timer->id = ht_time_signal_timer(tid, (uint32_t)index, ht_timer_period_ns());
    return timer;
}

void ht_timer_remove(struct ht_timer *timer) {
    if (timer->id >= 0)
        ht_syscall(SYS_timer_delete, timer->id);
    ht_release(timer->tid, 0); // With the acquires in ht_timer_take_ns and on_timer.
    table->living--;
}

void ht_timer_table_clear(void) {
    for (struct ht_timer *timer = table->timers; timer < table->timers + table->count; timer++)
        if (timer->tid)
            ht_timer_remove(timer);
}

int64_t ht_timer_take_ns(struct ht_timer *timer) {
    // Acquire, with the releases of `tid` above and the exchange below: the time was read while the timer was this
    // thread's.
    int tid = ht_acquire(timer->tid);
    int64_t charged_ns = ht_acquire(timer->charged_ns), now_ns = tid ? ht_thread_cpu_ns(tid) : -1;
    bool is_ours = now_ns > charged_ns && ht_acquire(timer->tid) == tid &&
                   ht_compare_exchange(timer->charged_ns, &charged_ns, now_ns);
    return is_ours ? now_ns - charged_ns : 0;
}

static void remove_gone(bool only_adopted) {
    for (struct ht_timer *timer = table->timers; timer < table->timers + table->count; timer++)
        if (timer->tid && (timer->is_adopted || !only_adopted) && ht_thread_cpu_ns(timer->tid) < 0)
            ht_timer_remove(timer);
}

// No listed thread is taken for new: one that is just ending has been charged already.
static void adopt_listed_threads(void) {
    long fd = ht_syscall(SYS_openat, AT_FDCWD, THREADS_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC), length;
    while ((length = ht_syscall(SYS_getdents64, fd, table->folder_entries, sizeof table->folder_entries)) > 0) {
        for (const char *next = table->folder_entries; next < table->folder_entries + length;) {
            const char *name = next + offsetof(struct dirent64, d_name);
            int tid = (int)ht_scan_number(&name, 10);
            if (tid && !ht_timer_of(tid))
                ht_timer_add(tid, false, true);
            next += ht_peek(unsigned short, next + offsetof(struct dirent64, d_reclen));
        }
    }
    ht_syscall(SYS_close, fd);
}

// The folder has two links and one for each thread, so it seldom needs to be opened.
void ht_timer_table_update(void) {
    remove_gone(true);
    struct stat folder = {0};
    if (!ht_syscall(SYS_newfstatat, AT_FDCWD, THREADS_FOLDER, &folder, 0) && folder.st_nlink < table->living + 2)
        remove_gone(false);
    if (folder.st_nlink > table->living + 2)
        adopt_listed_threads();
    ht_store(table->ns_until_update, (100 + (int64_t)table->living) * HT_MILLISECOND);
}

bool ht_timer_table_is_due(void) {
    // Timers fire only on the scheduler's tick, which is commonly this long.
    return ht_add(table->ns_until_update, -ht_max(ht_timer_period_ns(), 4 * HT_MILLISECOND)) < 0;
}
