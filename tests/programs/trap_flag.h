// While the trap flag is set, the calling thread gets SIGTRAP after each of its instructions. Handlers run without it.
#pragma once

#include <stdbool.h>

// The signal of heaptide's CPU timers.
enum { TIMER_SIGNAL = 33 };

#ifdef __x86_64__
#define PROGRAM_COUNTER(context) (context)->uc_mcontext.gregs[REG_RIP]

// In assembly, since the flags pass through the stack and the tables must say so.
void set_trap_flag(bool is_set) __asm__("set_trap_flag");
__asm__(
    ".pushsection .text\n .type set_trap_flag, @function\n set_trap_flag: .cfi_startproc\n"
    "pushfq\n .cfi_adjust_cfa_offset 8\n andw $~0x100, (%rsp)\n orb %dil, 1(%rsp)\n"
    "popfq\n .cfi_adjust_cfa_offset -8\n ret\n .cfi_endproc\n .size set_trap_flag, . - set_trap_flag\n .popsection");
#else
// aarch64 has no such flag, so a child process steps the thread with ptrace.
#include <elf.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROGRAM_COUNTER(context) (context)->uc_mcontext.pc

enum { FLAG_CLEAR, FLAG_WANTED, FLAG_SET };

static volatile int *trap_flag;

// Resumes the thread, and returns the signal of its next stop.
static int resume(enum __ptrace_request how, long tid, long signal, struct user_regs_struct *registers) {
    int status = 0;
    struct iovec vector = {registers, sizeof *registers};
    if (ptrace(how, tid, 0, signal) || syscall(SYS_wait4, tid, &status, __WALL, 0) != tid || !WIFSTOPPED(status))
        syscall(SYS_exit, 0);
    ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &vector);
    return WSTOPSIG(status);
}

// Lets the thread handle the signal, until it is back where it was.
static void handle_freely(long tid, int signal, const struct user_regs_struct *interrupted) {
    struct user_regs_struct now;
    do
        signal = resume(PTRACE_SYSCALL, tid, signal & 0x80 ? 0 : signal, &now);
    while (!(signal & 0x80) || now.pc != interrupted->pc || now.sp != interrupted->sp);
}

// The vDSO reads a clock again if a tick has come meanwhile, which at this pace would go on for ever.
static bool is_trapped_at(unsigned long long pc) {
    static unsigned traps_in_vdso;
    return pc - getauxval(AT_SYSINFO_EHDR) >= 4096 || traps_in_vdso++ < 100;
}

static void step_until_cleared(long tid) {
    struct user_regs_struct now;
    if (ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD))
        syscall(SYS_kill, getppid(), SIGKILL);
    resume(PTRACE_INTERRUPT, tid, 0, &now);
    *trap_flag = FLAG_SET;
    for (int signal = 0; *trap_flag == FLAG_SET || signal;) {
        unsigned long long last_pc = now.pc;
        signal = resume(PTRACE_SINGLESTEP, tid, signal, &now);
        if (signal == TIMER_SIGNAL ||
            (signal == SIGTRAP && now.pc != last_pc && *trap_flag == FLAG_SET && is_trapped_at(now.pc)))
            handle_freely(tid, signal, &now);
        signal = signal == TIMER_SIGNAL || signal == SIGTRAP ? 0 : signal;
    }
    ptrace(PTRACE_DETACH, tid, 0, 0);
    syscall(SYS_exit, 0);
}

__attribute__((noinline, unused)) static void set_trap_flag(bool is_set) {
    static long tracer;
    if (!trap_flag)
        trap_flag = (int *)syscall(SYS_mmap, 0, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (is_set && !tracer) {
        long tid = syscall(SYS_gettid);
        *trap_flag = FLAG_WANTED;
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        tracer = syscall(SYS_clone, 0, 0, 0, 0, 0);
        if (!tracer)
            step_until_cleared(tid);
        while (*trap_flag != FLAG_SET)
            continue;
    } else if (!is_set && tracer) {
        *trap_flag = FLAG_CLEAR;
        syscall(SYS_wait4, tracer, 0, __WALL, 0);
        tracer = 0;
    }
}
#endif
