// The clone: it waits for its turn, walks the heap, and ends quietly whatever happens.
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>

#include "agent/core/system.h"
#include "agent/loader/next.h"
#include "agent/snapshot/plan.h"
#include "agent/snapshot/python.h"
#include "agent/store/ledger_file.h"
#include "base/clock.h"

enum { TICK_US = 200000, MOST_IDLE_TICKS = 5, MOST_SILENT_SECONDS = 5 };

static struct self {
    const struct ht_clone_plan *plan;
    uint64_t progress;
    int64_t cpu_ns, most_cpu_ns;
    unsigned idle_ticks;
} self;

static void report(enum ht_clone_state state, uint64_t value) {
    struct ht_clone_report message = {state, value};
    ht_syscall(SYS_sendto, self.plan->connection, &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT, NULL, 0);
}

// Always with 0, since whoever adopts an orphan may take another status for that of a worker of its own.
__attribute__((noreturn)) static void end(void) {
    for (;;)
        ht_syscall(SYS_exit_group, 0);
}

__attribute__((noreturn)) static void end_with(enum ht_clone_state state, uint64_t value) {
    report(state, value);
    end();
}

static bool has_news(int64_t seconds) {
    struct pollfd connection = {(int)self.plan->connection, POLLIN};
    return ht_syscall(SYS_ppoll, &connection, 1, &(struct timespec){seconds}, NULL) > 0;
}

static void on_fault(int number) {
    ht_walk_on_fault(number);
    end_with(HT_CLONE_CRASHED, (uint64_t)number);
}

static void on_news(__attribute__((unused)) int number) {
    if (has_news(0))
        end();
}

// The clone has no other thread, so a lock that it waits for is never released. Its own clock tells that from a busy
// machine, on which a tick is handled only when the clone runs.
static void on_tick(int number) {
    on_news(number);
    struct timespec used = {0};
    ht_syscall(SYS_clock_gettime, CLOCK_PROCESS_CPUTIME_ID, &used);
    int64_t cpu_ns = used.tv_sec * HT_SECOND + used.tv_nsec;
    self.idle_ticks = cpu_ns - self.cpu_ns < 300 * HT_MICROSECOND ? self.idle_ticks + 1 : 0;
    self.cpu_ns = cpu_ns;
    if (self.idle_ticks >= MOST_IDLE_TICKS || cpu_ns > self.most_cpu_ns)
        end_with(HT_CLONE_HUNG, 0);
    report(HT_CLONE_WALKING, ht_load(self.progress));
}

static void handle(int number, void (*handler)(int)) {
    HT_NEXT(sigaction)(number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK | SA_RESTART}, NULL);
    ht_syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &(uint64_t){(uint64_t)1 << (number - 1)}, NULL, sizeof(uint64_t));
}

static void guard_against_faults(const struct ht_clone_plan *plan) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};
    ht_syscall(SYS_sigaltstack, &((stack_t){.ss_sp = plan->stacks, .ss_size = HT_SIGNAL_STACK_BYTES}), NULL);
    for (size_t i = 0; i < HT_COUNT(faults); i++)
        handle(faults[i], on_fault);
}

static void offer_to_oom_killer(void) {
    long fd = ht_syscall(SYS_openat, AT_FDCWD, "/proc/self/oom_score_adj", O_WRONLY);
    ht_syscall(SYS_write, fd, "1000", strlen("1000"));
    ht_syscall(SYS_close, fd);
}

// What a type's traversal prints must not land in the graph.
static void leave_standard_descriptors(long *fd) {
    long moved = ht_syscall(SYS_fcntl, *fd, F_DUPFD, 3);
    if (moved < 0)
        return;
    ht_syscall(SYS_close, *fd);
    *fd = moved;
}

static void await_turn(const struct ht_clone_plan *plan) {
    for (char order = HT_CLONE_WAIT; order != HT_CLONE_WALK;)
        if (!has_news(MOST_SILENT_SECONDS) || ht_syscall(SYS_read, plan->connection, &order, 1) != 1)
            end();
    for (unsigned naps = 0; !ht_acquire(plan->is_complete) && naps < 1000; naps++)
        ht_nap(1000);
}

// A walk takes about two seconds for each GiB.
static void start_watch(const struct ht_clone_plan *plan) {
    self.most_cpu_ns = 3 * HT_SECOND + plan->header.resident_bytes / (int64_t)HT_MIB * 30 * HT_MILLISECOND;
    handle(SIGALRM, on_tick);
    handle(SIGIO, on_news);
    ht_syscall(SYS_setitimer, ITIMER_REAL, &((struct itimerval){{0, TICK_US}, {0, TICK_US}}), NULL);
    ht_syscall(SYS_fcntl, plan->connection, F_SETOWN, ht_syscall(SYS_getpid));
    ht_syscall(SYS_fcntl, plan->connection, F_SETFL, O_NONBLOCK | O_ASYNC);
}

static void restore_agent(const struct ht_clone_plan *plan) {
    memcpy(&ht_agent, plan->agent, sizeof plan->agent);
    ht_agent.gate = HT_GATE_CLOSED;
    ht_agent.has_fast_path = false;
    if (!plan->walk.has_blocks)
        return;
    long ledger = ht_syscall(SYS_mmap, NULL, plan->header.graph_offset, PROT_READ, MAP_PRIVATE, plan->file, 0);
    if (ledger < 0)
        end_with(HT_CLONE_FAILED, (uint64_t)-ledger);
    ht_ledger = (struct ht_ledger_view){.header = (void *)ledger, .base = (char *)ledger};
}

static bool write_graph(__attribute__((unused)) void *context, const void *bytes, size_t size) {
    for (size_t at = 0; at < size;) {
        long written = ht_syscall(SYS_write, self.plan->file, (const char *)bytes + at, size - at);
        if (written < 0 && written != -EINTR)
            end_with(HT_CLONE_FAILED, (uint64_t)-written);
        at += (size_t)ht_max(written, 0);
    }
    return true;
}

void ht_clone_main(struct ht_clone_plan *plan) {
    self = (struct self){plan};
    guard_against_faults(plan);
    offer_to_oom_killer();
    await_turn(plan); // The helper has finished with the plan by then.
    leave_standard_descriptors(&plan->connection);
    leave_standard_descriptors(&plan->file);
    start_watch(plan);
    restore_agent(plan);
    ht_syscall(SYS_lseek, plan->file, plan->header.graph_offset, SEEK_SET);
    ht_snapshot_python_prepare_clone(plan->threads, plan->walk.thread_count, plan->request.cause == HT_CAUSE_END);
    plan->walk.write = write_graph;
    plan->walk.progress = &self.progress;
    plan->walk.own_start = (uintptr_t)plan->stacks;
    plan->walk.own_end = (uintptr_t)plan->stacks + HT_CLONE_STACKS_BYTES;
    ht_walk_heap(&plan->walk);
    end_with(HT_CLONE_DONE, 0);
}
