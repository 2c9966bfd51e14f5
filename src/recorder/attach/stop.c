#include "recorder/attach/stop.h"

#include <elf.h>
#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/proc.h"
#include "recorder/remote/memory.h"

// The kernel's own error numbers for a call that is to be made again, which only a tracer sees.
enum { RESTART_SYS = 512, RESTART_ALWAYS = 513, RESTART_WITHOUT_HANDLER = 514, RESTART_BLOCK = 516 };

enum { GET_RSEQ_CONFIGURATION = 0x420f };

static struct ht_blocked_call call_of(int tid) {
    char text[256];
    ht_proc_read(tid, "syscall", text, sizeof text);
    return ht_blocked_call_parse(text);
}

// Once some bytes have gone, such a call returns their number instead of being made again.
static bool may_be_halfway(struct ht_blocked_call call) {
    switch (call.number) {
    case SYS_write:
    case SYS_sendto:
        return call.arguments[2] > PIPE_BUF;
    case SYS_recvfrom:
        return call.arguments[3] & MSG_WAITALL;
    case SYS_recvmsg:
        return call.arguments[2] & MSG_WAITALL;
    default:
        return call.number == SYS_writev || call.number == SYS_sendmsg || call.number == SYS_sendmmsg ||
               call.number == SYS_sendfile;
    }
}

static bool has_epoll_timeout(struct ht_blocked_call call) {
    return ht_is_epoll_wait(call.number) && (int)call.arguments[3] > 0;
}

enum ht_disturbance ht_disturbance_of(int tid) {
    struct ht_proc_stat stat = ht_proc_stat(tid);
    char state = ht_stat_state(stat.text);
    if ((state != 'R' && state != 'S') || strstr(stat.text, " (iou-")) // The kernel's workers for io_uring.
        return HT_DISTURBS_TOO_MUCH;
    struct ht_blocked_call call = call_of(tid);
    if (may_be_halfway(call))
        return HT_DISTURBS_TOO_MUCH;
    if (has_epoll_timeout(call) || call.number == SYS_rt_sigtimedwait || call.number == SYS_semtimedop)
        return HT_DISTURBS_TIMEOUT;
    return call.number < 0 ? HT_DISTURBS_RUNNING : HT_DISTURBS_WAITING;
}

// What the scheduler says of a thread. The time is in milliseconds, on a clock of the processor that it last ran on.
struct history {
    int64_t last_ran_ms;
    uint64_t sleeps;
};

static struct history history_of(int tid) {
    char text[4096];
    ht_proc_read(tid, "sched", text, sizeof text);
    const char *ran = strstr(text, "\nse.exec_start"), *slept = strstr(text, "\nnr_voluntary_switches");
    return ran && slept ? (struct history){(int64_t)ht_labelled_number(ran, ":"), ht_labelled_number(slept, ":")}
                        : (struct history){0};
}

// To read that clock, we have to run on that processor. Returns 0 if the kernel does not say.
static int64_t asleep_since_ns(int tid, struct history history) {
    cpu_set_t allowed, its;
    CPU_ZERO(&its);
    CPU_SET(ht_proc_stat_number(tid, HT_STAT_PROCESSOR), &its);
    if (!history.last_ran_ms || sched_getaffinity(0, sizeof allowed, &allowed) ||
        sched_setaffinity(0, sizeof its, &its))
        return 0;
    sched_yield(); // Brings our own entry up to date.
    // Both times are rounded down, and the call must never return early.
    int64_t slept_ms = history_of(getpid()).last_ran_ms - history.last_ran_ms - 1, now_ns = ht_now_ns();
    sched_setaffinity(0, sizeof allowed, &allowed);
    return now_ns - ht_max(slept_ms, 0) * HT_MILLISECOND;
}

bool ht_set_registers(int tid, ht_thread_registers registers) {
    return !ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS, &(struct iovec){&registers, sizeof registers});
}

// Waking the thread may be what sets off a timer of the agent's, whose handler would then end its sleep.
static bool is_time_sample(int tid) {
    siginfo_t info;
    return !ptrace(PTRACE_GETSIGINFO, tid, NULL, &info) && info.si_code == SI_TIMER &&
           (info.si_signo == __SIGRTMIN || info.si_signo == __SIGRTMIN + 1);
}

bool ht_wait_for_stop(int tid, int *signal, bool *is_job_stop, ht_thread_registers *registers) {
    siginfo_t stop;
    // Taking the report would take the signal with it.
    if (waitid(P_PID, (id_t)tid, &stop, WSTOPPED | WEXITED | WNOWAIT | __WALL) || stop.si_code != CLD_TRAPPED) {
        waitpid(tid, NULL, __WALL | WNOHANG); // Until then, its process could not end.
        return false;
    }
    bool is_event = stop.si_status >> 8;
    *signal = is_event || is_time_sample(tid) ? 0 : stop.si_status;
    *is_job_stop = is_event && (stop.si_status & 0xff) != SIGTRAP;
    return !ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &(struct iovec){registers, sizeof *registers});
}

// epoll_wait, sigtimedwait and sockets with timeouts fail with EINTR for a mere stop. With this code they do so only if
// a handler runs, as they would have without us. close must not be repeated.
static void undo_interruption(struct ht_stop *stop) {
    long number = (long)ht_register_call_number(&stop->registers);
    if (number < 0 || number == SYS_close || (long)ht_register_call_result(&stop->registers) != -EINTR)
        return;
    ht_register_call_result(&stop->registers) = (uint64_t)-RESTART_WITHOUT_HANDLER;
    ht_set_registers(stop->tid, stop->registers);
}

int ht_stop_thread(struct ht_stop *stop, int tid) {
    struct history history = has_epoll_timeout(call_of(tid)) ? history_of(tid) : (struct history){0};
    int64_t since_ns = asleep_since_ns(tid, history);
    *stop = (struct ht_stop){tid, .since_ns = ht_now_ns()};
    if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) || ptrace(PTRACE_INTERRUPT, tid, NULL, NULL))
        return errno;
    if (!ht_wait_for_stop(tid, &stop->signal, &stop->is_job_stop, &stop->registers))
        return ESRCH;
    undo_interruption(stop);
    // It is still the same sleep if this stop is the only one since.
    if (since_ns && ht_stop_restarted_call(stop) >= 0 && ht_is_epoll_wait(ht_stop_restarted_call(stop)) &&
        history_of(tid).sleeps == history.sleeps + 1) {
        stop->asleep_since_ns = since_ns;
        stop->timeout_ms = (int)ht_register_call_argument_4(&stop->registers);
    }
    return 0;
}

void ht_stop_shorten_timeout(struct ht_stop *stop) {
    int64_t left_ms = stop->timeout_ms - (ht_now_ns() - stop->asleep_since_ns) / HT_MILLISECOND;
    if (stop->asleep_since_ns && stop->timeout_ms > 0)
        ht_register_call_argument_4(&stop->registers) = (uint64_t)ht_max(left_ms, 0);
}

bool ht_stop_release(const struct ht_stop *stop) {
    return ht_set_registers(stop->tid, stop->registers) && !ptrace(PTRACE_DETACH, stop->tid, NULL, (long)stop->signal);
}

long ht_stop_restarted_call(const struct ht_stop *stop) {
    long number = (long)ht_register_call_number(&stop->registers);
    long failure = -(long)ht_register_call_result(&stop->registers);
    if (number >= 0 && failure == RESTART_BLOCK)
        return SYS_restart_syscall;
    return failure == RESTART_SYS || failure == RESTART_ALWAYS || failure == RESTART_WITHOUT_HANDLER ? number : -1;
}

bool ht_stop_blocks_libc_signals(const struct ht_stop *stop) {
    uint64_t blocked = 0;
    return ptrace(PTRACE_GETSIGMASK, stop->tid, sizeof blocked, &blocked) || blocked >> (__SIGRTMIN - 1) & 3;
}

bool ht_stop_is_in_restartable_sequence(const struct ht_stop *stop, int memory) {
    // The starts of the kernel's ptrace_rseq_configuration, rseq and rseq_cs, which older headers lack.
    struct {
        uint64_t area;
    } configuration = {0};
    struct {
        uint64_t processor, sequence;
    } area;
    struct {
        uint64_t flags, start, length;
    } sequence;
    return ptrace((enum __ptrace_request)GET_RSEQ_CONFIGURATION, stop->tid, sizeof configuration, &configuration) > 0 &&
           ht_remote_read(memory, configuration.area, &area, sizeof area) &&
           ht_remote_read(memory, area.sequence, &sequence, sizeof sequence) &&
           ht_register_pc(&stop->registers) - sequence.start < sequence.length;
}
