#pragma once

#include <cpuid.h>
#include <elf.h>
#include <errno.h>
#include <linux/audit.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "base/proc.h"

enum { HT_ELF_MACHINE = EM_X86_64, HT_RELOCATION_INDIRECT = R_X86_64_IRELATIVE };

#define HT_SECCOMP_ARCH AUDIT_ARCH_X86_64

// The system calls that the agent makes on this processor alone, as entries of the table in attach/seccomp.c.
#define HT_PROCESSOR_CALLS(CALL) CALL(arch_prctl, FOR_TIME), CALL(readlink, MAY_FAIL)

typedef struct user_regs_struct ht_thread_registers;

#define ht_register_pc(registers) ((registers)->rip)
#define ht_register_call_argument_2(registers) ((registers)->rsi)
#define ht_register_call_argument_3(registers) ((registers)->rdx)
#define ht_register_call_argument_4(registers) ((registers)->r10)

static inline bool ht_get_registers(int tid, ht_thread_registers *registers) {
    return !ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &(struct iovec){registers, sizeof *registers});
}

static inline bool ht_set_registers(int tid, ht_thread_registers *registers) {
    return !ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS, &(struct iovec){registers, sizeof *registers});
}

// Whether the stopped thread has state that a remote call would lose.
static inline bool ht_has_unsaved_state(__attribute__((unused)) int tid) {
    return false;
}

// The kernel's own error numbers for a call that is to be made again, which only a tracer sees.
enum { HT_RESTART_SYS = 512, HT_RESTART_ALWAYS = 513, HT_RESTART_WITHOUT_HANDLER = 514, HT_RESTART_BLOCK = 516 };

// Whether the registers tell the kernel that the thread is in a system call, whatever it has run since it stopped.
enum { HT_REGISTERS_KEEP_CALL = true };

// The system call that the thread stopped in, or -1.
static inline long ht_interrupted_call(const ht_thread_registers *registers) {
    return (long)registers->orig_rax;
}

// The system call that the kernel will make for the thread when it goes on, or -1 if it was not waiting in one.
static inline long ht_restarted_call(const ht_thread_registers *registers) {
    long number = ht_interrupted_call(registers), failure = -(long)registers->rax;
    if (number >= 0 && failure == HT_RESTART_BLOCK)
        return SYS_restart_syscall;
    bool restarts = failure == HT_RESTART_SYS || failure == HT_RESTART_ALWAYS || failure == HT_RESTART_WITHOUT_HANDLER;
    return restarts ? number : -1;
}

// epoll_wait, sigtimedwait and sockets with timeouts fail with EINTR for a mere stop. Afterwards they do so only if a
// handler runs, as they would have without us. close must not be repeated. `earlier` is what the thread was in just
// before the stop, and `is_same_sleep` says that it has not woken in between.
static inline void ht_undo_interruption(ht_thread_registers *registers,
                                        __attribute__((unused)) const struct ht_blocked_call *earlier,
                                        __attribute__((unused)) bool is_same_sleep) {
    long number = ht_interrupted_call(registers);
    if (number >= 0 && number != SYS_close && (long)registers->rax == -EINTR)
        registers->rax = (uint64_t)-HT_RESTART_WITHOUT_HANDLER;
}

// For the registers that a thread is to get back after it has run other code.
static inline void ht_prepare_way_home(__attribute__((unused)) ht_thread_registers *home) {
}

// These calls take milliseconds as their fourth argument, and the kernel forgets how many have passed.
static inline bool ht_is_epoll_wait(long number) {
    return number == SYS_epoll_wait || number == SYS_epoll_pwait;
}

static inline bool ht_can_save_processor_state(void) {
    unsigned unused, features = 0;
    return __get_cpuid(1, &unused, &unused, &features, &unused) && features & bit_OSXSAVE;
}

// All that the stub needs to bring the thread home. It lies on the thread's own stack, beyond the red zone.
struct ht_remote_call_frame {
    uint64_t visit_mask, home_mask; // Of signals. The stub stores the second.
    uint64_t errno_location;        // The function.
    uint64_t r15, r14, r13, r12, r11, r10, r9, r8, rbp, rbx, rdi, rsi, rdx, rcx, rax, flags, pc;
};

// The stub maps this for itself, above a stack of its own.
struct ht_remote_call_box {
    uint64_t function; // Written last. The stub clears it as it makes the call, and goes home if it finds 0.
    uint64_t arguments[2];
    uint64_t result_place;
    uint64_t result;
    uint64_t descriptor; // Closed on the way home. It starts as -1.
    uint64_t unused[2];
    char data[8128];
    char processor_state[57344];
};

_Static_assert(offsetof(struct ht_remote_call_box, processor_state) == 0x2000 &&
                   sizeof(struct ht_remote_call_box) == 0x10000,
               "the stub knows these");

// The stub stops for its tracer by sending itself this, which does nothing if the tracer has gone.
enum { HT_REMOTE_CALL_PAUSE_SIGNAL = SIGURG };

#define HT_REMOTE_CALL_PAUSE_CODE                                                                                      \
    "mov $186, %eax; syscall; mov %eax, %esi;"  /* gettid */                                                           \
    "mov $39, %eax; syscall; mov %eax, %edi;"   /* getpid */                                                           \
    "mov $23, %edx; mov $234, %eax; syscall;\n" /* tgkill */

// Position-independent, and never written to. %rbp holds the frame, and %rbx the box.
#define HT_DEFINE_REMOTE_CALL_STUB()                                                                                   \
    __asm__(".pushsection .rodata\n"                                                                                   \
            ".globl ht_stub_start, ht_stub_masked, ht_stub_paused, ht_stub_done, ht_stub_end\n"                        \
            "ht_stub_start: mov %rsp, %rbp;"                                                                           \
            "mov $14, %eax; mov $2, %edi; mov %rbp, %rsi; lea 8(%rbp), %rdx; mov $8, %r10d; syscall\n" /* mask */      \
            "ht_stub_masked: mov $9, %eax; xor %edi, %edi; mov $0x90000, %esi; mov $3, %edx;"                          \
            "mov $0x20022, %r10d; or $-1, %r8; xor %r9d, %r9d; syscall;" /* mmap */                                    \
            "test %rax, %rax; js 3f;"                                                                                  \
            "lea 0x80000(%rax), %rbx; mov %rbx, %rsp;"                                                                 \
            "or $-1, %eax; or $-1, %edx; xsave64 0x2000(%rbx);"                                                        \
            "fninit; push $0x1f80; ldmxcsr (%rsp); pop %rax;"    /* The state that C code expects. */                  \
            "call *16(%rbp); mov %rax, %r12; mov (%rax), %r13d;" /* errno */                                           \
            "orq $-1, 40(%rbx)\n"                                                                                      \
            "1:" HT_REMOTE_CALL_PAUSE_CODE                                                                             \
            "ht_stub_paused: xor %eax, %eax; xchg %rax, (%rbx); test %rax, %rax; jz 2f;"                               \
            "mov 8(%rbx), %rdi; mov 16(%rbx), %rsi; call *%rax; mov 24(%rbx), %rdx; mov %rax, (%rdx); jmp 1b\n"        \
            "2: mov 40(%rbx), %edi; mov $3, %eax; syscall;" /* close */                                                \
            "mov %r13d, (%r12);"                                                                                       \
            "or $-1, %eax; or $-1, %edx; xrstor64 0x2000(%rbx);"                                                       \
            "mov %rbp, %rsp; lea -0x80000(%rbx), %rdi; mov $0x90000, %esi; mov $11, %eax; syscall\n" /* munmap */      \
            "3:" HT_REMOTE_CALL_PAUSE_CODE /* A tracer that is still there does the rest itself. */                    \
            "ht_stub_done: mov $14, %eax; mov $2, %edi; lea 8(%rbp), %rsi; xor %edx, %edx; mov $8, %r10d; syscall;"    \
            "add $24, %rsp; pop %r15; pop %r14; pop %r13; pop %r12; pop %r11; pop %r10; pop %r9; pop %r8;"             \
            "pop %rbp; pop %rbx; pop %rdi; pop %rsi; pop %rdx; pop %rcx; pop %rax; popfq; ret $128\n"                  \
            "ht_stub_end:\n"                                                                                           \
            ".popsection")

static inline uintptr_t ht_remote_call_frame_place(const ht_thread_registers *home) {
    enum { RED_ZONE_BYTES = 128 };
    return home->rsp - RED_ZONE_BYTES - sizeof(struct ht_remote_call_frame);
}

static inline struct ht_remote_call_frame ht_remote_call_frame_for(const ht_thread_registers *home) {
    enum { SYSCALL_BYTES = 2 };
    long restarted_call = ht_restarted_call(home);
    struct ht_remote_call_frame frame = {.r15 = home->r15,
                                         home->r14,
                                         home->r13,
                                         home->r12,
                                         home->r11,
                                         home->r10,
                                         home->r9,
                                         home->r8,
                                         home->rbp,
                                         home->rbx,
                                         home->rdi,
                                         home->rsi,
                                         home->rdx,
                                         home->rcx,
                                         home->rax,
                                         home->eflags,
                                         home->rip};
    if (restarted_call >= 0) {
        frame.rax = (uint64_t)restarted_call;
        frame.pc -= SYSCALL_BYTES;
    }
    return frame;
}

static inline void ht_registers_enter(ht_thread_registers *registers, uintptr_t stub) {
    enum { DIRECTION_FLAG = 0x400, ALIGNMENT_CHECK_FLAG = 0x40000 };
    registers->rsp = ht_remote_call_frame_place(registers);
    registers->rip = stub;
    registers->orig_rax = (uint64_t)-1;
    registers->eflags &= ~(uint64_t)(DIRECTION_FLAG | ALIGNMENT_CHECK_FLAG);
}

static inline uintptr_t ht_remote_call_box_of(const ht_thread_registers *paused) {
    return paused->rbx;
}
