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

// In milliseconds, on a clock of the processor that the thread last ran on.
static int64_t last_ran_ms(int tid) {
    char text[4096];
    ht_proc_read(tid, "sched", text, sizeof text);
    const char *ran = strstr(text, "\nse.exec_start");
    return ran ? (int64_t)ht_labelled_number(ran, ":") : 0;
}

// To read that clock, we have to run on that processor. Returns 0 if the kernel does not say.
static int64_t asleep_since_ns(int tid) {
    int64_t its_ms = last_ran_ms(tid);
    cpu_set_t allowed, its;
    CPU_ZERO(&its);
    CPU_SET(ht_proc_stat_number(tid, HT_STAT_PROCESSOR), &its);
    if (!its_ms || sched_getaffinity(0, sizeof allowed, &allowed) || sched_setaffinity(0, sizeof its, &its))
        return 0;
    sched_yield(); // Brings our own entry up to date.
    // Both times are rounded down, and the call must never return early.
    int64_t slept_ms = last_ran_ms(getpid()) - its_ms - 1, now_ns = ht_now_ns();
    sched_setaffinity(0, sizeof allowed, &allowed);
    return now_ns - ht_max(slept_ms, 0) * HT_MILLISECOND;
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
    return ht_get_registers(tid, registers);
}

static uint64_t sleeps_of(int tid) {
    return ht_proc_status_number(tid, "\nvoluntary_ctxt_switches:");
}

int ht_stop_thread(struct ht_stop *stop, int tid) {
    uint64_t sleeps = sleeps_of(tid);
    int64_t since_ns = has_epoll_timeout(call_of(tid)) ? asleep_since_ns(tid) : 0;
    *stop = (struct ht_stop){tid, .since_ns = ht_now_ns()};
    if (ptrace(PTRACE_SEIZE, tid, NULL, NULL))
        return errno;
    struct ht_blocked_call earlier = call_of(tid);
    if (ptrace(PTRACE_INTERRUPT, tid, NULL, NULL))
        return errno;
    if (!ht_wait_for_stop(tid, &stop->signal, &stop->is_job_stop, &stop->registers))
        return ESRCH;
    // It is still the same sleep if this stop is the only one since.
    bool is_same_sleep = sleeps_of(tid) == sleeps + 1;
    ht_undo_interruption(&stop->registers, &earlier, is_same_sleep);
    ht_set_registers(tid, &stop->registers);
    if (since_ns && ht_is_epoll_wait(ht_restarted_call(&stop->registers)) && is_same_sleep) {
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

static bool has_pending_signals(int tid) {
    ht_auto_vector ht_buffer status = ht_proc_contents(tid, "status");
    const char *text = (const char *)status.items;
    return !strstr(text, "\nSigPnd:\t0000000000000000") || !strstr(text, "\nShdPnd:\t0000000000000000");
}

// A signal that has come meanwhile must interrupt the thread's system call, and not run its handler just before. So
// signals are held back until the thread is in the call again. A blocked signal that it is given becomes pending.
static bool release_within_call(const struct ht_stop *stop) {
    uint64_t mask, all = UINT64_MAX;
    int signal = stop->signal;
    bool is_job_stop;
    ht_thread_registers registers;
    if (ptrace(PTRACE_GETSIGMASK, stop->tid, sizeof mask, &mask) ||
        ptrace(PTRACE_SETSIGMASK, stop->tid, sizeof all, &all))
        return false;
    // The stop at the call's start looks like one for SIGTRAP, which is blocked.
    bool has_stopped = !ptrace(PTRACE_SYSCALL, stop->tid, NULL, (long)signal) &&
                       ht_wait_for_stop(stop->tid, &signal, &is_job_stop, &registers);
    return has_stopped && !ptrace(PTRACE_SETSIGMASK, stop->tid, sizeof mask, &mask) &&
           !ptrace(PTRACE_DETACH, stop->tid, NULL, (long)(signal == SIGTRAP ? 0 : signal));
}

bool ht_stop_release(struct ht_stop *stop) {
    if (!ht_set_registers(stop->tid, &stop->registers))
        return false;
    if (!HT_REGISTERS_KEEP_CALL && ht_restarted_call(&stop->registers) >= 0 && !stop->is_job_stop &&
        (stop->signal || has_pending_signals(stop->tid)))
        return release_within_call(stop);
    return !ptrace(PTRACE_DETACH, stop->tid, NULL, (long)stop->signal);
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
