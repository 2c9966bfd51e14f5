#include "recorder/attach/seccomp.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ptrace.h>

#include "arch/remote_call.h"
#include "base/memory.h"
#include "base/proc.h"

enum need {
    MAY_FAIL,
    FOR_TIME,      // May fail, and is made only to sample time.
    FOR_SNAPSHOTS, // May fail, and is made only for a snapshot, by the thread, its helper or the clone.
    MUST_WORK      // The stub cannot do without it.
};

#ifndef SYS_close_range
#define SYS_close_range 436
#endif

#define CALL(name, need) {#name, SYS_##name, need}

// The system calls of the stub, of dlopen and malloc, and of the agent.
// clang-format off
static const struct call {
    const char *name;
    uint32_t number;
    enum need need;
} calls[] = {
    CALL(rt_sigprocmask, MUST_WORK), CALL(mmap, MUST_WORK), CALL(munmap, MUST_WORK), CALL(close, MUST_WORK),
    CALL(getpid, MUST_WORK), CALL(gettid, MUST_WORK), CALL(tgkill, MUST_WORK), CALL(restart_syscall, MUST_WORK),
    CALL(openat, MAY_FAIL), CALL(read, MAY_FAIL), CALL(pread64, MAY_FAIL), CALL(fstat, MAY_FAIL),
    CALL(newfstatat, MAY_FAIL), CALL(mprotect, MAY_FAIL), CALL(brk, MAY_FAIL), CALL(futex, MAY_FAIL),
    CALL(getrandom, MAY_FAIL), CALL(memfd_create, MAY_FAIL), CALL(ftruncate, MAY_FAIL), CALL(fcntl, MAY_FAIL),
    CALL(flock, MAY_FAIL), CALL(mremap, MAY_FAIL), CALL(madvise, MAY_FAIL), CALL(prlimit64, MAY_FAIL),
    CALL(socket, MAY_FAIL), CALL(connect, MAY_FAIL), CALL(getsockopt, MAY_FAIL), CALL(sendmsg, MAY_FAIL),
    CALL(getppid, MAY_FAIL), CALL(readlinkat, MAY_FAIL), CALL(prctl, MAY_FAIL), CALL(membarrier, MAY_FAIL),
    CALL(ppoll, MAY_FAIL), CALL(clock_gettime, MAY_FAIL), CALL(sched_getaffinity, MAY_FAIL),
    CALL(munlock, MAY_FAIL), CALL(mincore, MAY_FAIL), CALL(bind, MAY_FAIL), CALL(faccessat, MAY_FAIL),
    CALL(timer_create, FOR_TIME), CALL(timer_settime, FOR_TIME), CALL(timer_delete, FOR_TIME),
    CALL(rt_sigaction, FOR_TIME), CALL(rt_sigreturn, FOR_TIME), CALL(getdents64, FOR_TIME),
    CALL(timer_gettime, FOR_TIME), CALL(rt_sigtimedwait, FOR_TIME), CALL(rt_tgsigqueueinfo, FOR_TIME),
    CALL(process_vm_readv, FOR_TIME),
    CALL(clone, FOR_SNAPSHOTS), CALL(wait4, FOR_SNAPSHOTS), CALL(kill, FOR_SNAPSHOTS), CALL(exit, FOR_SNAPSHOTS),
    CALL(getdents64, FOR_SNAPSHOTS), CALL(get_robust_list, FOR_SNAPSHOTS),
    CALL(close_range, FOR_SNAPSHOTS), CALL(setsid, FOR_SNAPSHOTS), CALL(pwrite64, FOR_SNAPSHOTS),
    CALL(shutdown, FOR_SNAPSHOTS), CALL(sendto, FOR_SNAPSHOTS), CALL(write, FOR_SNAPSHOTS), CALL(lseek, FOR_SNAPSHOTS),
    CALL(sigaltstack, FOR_SNAPSHOTS), CALL(setitimer, FOR_SNAPSHOTS), CALL(exit_group, FOR_SNAPSHOTS),
    HT_PROCESSOR_CALLS(CALL),
};
// clang-format on

// What is known of the filter's accumulator on reaching an instruction, by any path.
struct knowledge {
    enum { UNREACHED, KNOWN, UNKNOWN } kind;
    uint32_t value;
};

struct verdicts {
    bool may_pass, may_kill;
};

static void reach(struct knowledge *states, size_t count, size_t index, struct knowledge arriving) {
    if (index >= count)
        return;
    if (states[index].kind == UNREACHED)
        states[index] = arriving;
    else if (arriving.kind != KNOWN || arriving.value != states[index].value)
        states[index].kind = UNKNOWN;
}

static bool holds(uint32_t operation, uint32_t value, uint32_t operand) {
    switch (operation) {
    case BPF_JEQ:
        return value == operand;
    case BPF_JGT:
        return value > operand;
    case BPF_JGE:
        return value >= operand;
    default:
        return value & operand;
    }
}

static struct knowledge after(const struct sock_filter *step, struct knowledge before, uint32_t number) {
    if (step->code == (BPF_LD | BPF_W | BPF_ABS) && step->k == offsetof(struct seccomp_data, nr))
        return (struct knowledge){KNOWN, number};
    if (step->code == (BPF_LD | BPF_W | BPF_ABS) && step->k == offsetof(struct seccomp_data, arch))
        return (struct knowledge){KNOWN, HT_SECCOMP_ARCH};
    if (step->code == (BPF_ALU | BPF_AND | BPF_K))
        return (struct knowledge){before.kind, before.value & step->k};
    return (struct knowledge){UNKNOWN};
}

// Follows both ways wherever the call's arguments decide. All jumps lead forward, so one pass is enough.
static struct verdicts evaluate(const struct sock_filter *steps, size_t count, uint32_t number) {
    ht_auto_free struct knowledge *states = ht_new(struct knowledge, count + 1);
    struct verdicts verdicts = {0};
    states[0].kind = UNKNOWN;
    for (size_t at = 0; at < count; at++) {
        const struct sock_filter *step = &steps[at];
        struct knowledge state = states[at];
        if (state.kind == UNREACHED)
            continue;
        if (BPF_CLASS(step->code) == BPF_RET) {
            uint32_t action = BPF_RVAL(step->code) == BPF_K ? step->k & SECCOMP_RET_ACTION_FULL : SECCOMP_RET_KILL;
            verdicts.may_pass |= action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG;
            verdicts.may_kill |=
                action == SECCOMP_RET_KILL_PROCESS || action == SECCOMP_RET_KILL_THREAD || action == SECCOMP_RET_TRAP;
        } else if (step->code == (BPF_JMP | BPF_JA)) {
            reach(states, count, at + 1 + step->k, state);
        } else if (BPF_CLASS(step->code) == BPF_JMP) {
            bool is_known = state.kind == KNOWN && BPF_SRC(step->code) == BPF_K;
            bool is_taken = holds(BPF_OP(step->code), state.value, step->k);
            if (!is_known || is_taken)
                reach(states, count, at + 1 + step->jt, state);
            if (!is_known || !is_taken)
                reach(states, count, at + 1 + step->jf, state);
        } else {
            reach(states, count, at + 1, after(step, state, number));
        }
    }
    return verdicts;
}

static bool check_filter(const struct sock_filter *steps, size_t count, const struct ht_agent_request *request,
                         struct ht_error *error) {
    const bool is_made[] = {[MAY_FAIL] = true,
                            [MUST_WORK] = true,
                            [FOR_TIME] = request->settings.cpu_rate,
                            [FOR_SNAPSHOTS] = request->settings.takes_snapshots || request->action > HT_ATTACH_STOP};
    for (const struct call *call = calls; call < calls + HT_COUNT(calls); call++) {
        struct verdicts verdicts = evaluate(steps, count, call->number);
        if (is_made[call->need] && (verdicts.may_kill || (call->need == MUST_WORK && !verdicts.may_pass)))
            return ht_fail(error,
                           "its seccomp filter forbids %s, which heaptide would call; allow that call, or start "
                           "it with heaptide run",
                           call->name);
    }
    return true;
}

bool ht_seccomp_check(int tid, const struct ht_agent_request *request, struct ht_error *error) {
    static struct sock_filter steps[BPF_MAXINSNS];
    uint64_t filters = ht_proc_filter_count(tid);
    for (long index = 0; filters; index++) {
        long count = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, steps);
        if (count < 0 && errno == ENOENT)
            break;
        // A process that is under a filter itself may read none. As many as ours are those of the container we share.
        if (count < 0)
            return filters <= ht_proc_filter_count(getpid()) ||
                   ht_fail(error, "it has a seccomp filter, which could kill it for heaptide's system calls; run "
                                  "heaptide as root and under no filter, so that it can read that one");
        if (!check_filter(steps, (size_t)count, request, error))
            return false;
    }
    return true;
}
