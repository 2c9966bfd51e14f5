// The names are explained in x86_64/remote_call.h.
//
// By the time that a thread stops, the kernel has taken it out of its system call. It is either back at the
// instruction, to make the call again, or after it, with the result in place of the first argument. So only /proc, read
// before the stop, says that it was in one.
#pragma once

#include <elf.h>
#include <errno.h>
#include <linux/audit.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <time.h>

#include "base/proc.h"

enum { HT_ELF_MACHINE = EM_AARCH64, HT_RELOCATION_INDIRECT = R_AARCH64_IRELATIVE };

#define HT_SECCOMP_ARCH AUDIT_ARCH_AARCH64

// The stub's own way home.
#define HT_PROCESSOR_CALLS(CALL) CALL(rt_sigreturn, MAY_FAIL)

enum { HT_SVC_BYTES = 4, HT_NOTE_SVE = 0x405, HT_NOTE_STREAMING_SVE = 0x40b, HT_NOTE_MATRIX = 0x40c };

// What ptrace gives first for each of those notes.
struct ht_vector_header {
    uint32_t size, most_size;
    uint16_t vector_bytes, most_vector_bytes;
    uint16_t flags, unused; // The lowest flag says that the whole registers are in use.
};

// Any system call, such as the stub's first, throws away all but the low bits of the scalable vectors. So the tracer
// keeps the vectors, where on x86-64 the stub does.
typedef struct {
    struct user_regs_struct general;
    struct user_fpsimd_struct vectors;
    struct {
        struct ht_vector_header header;
        char registers[(32 * 8 + 17) * 32 + 32]; // At the longest that the architecture allows.
    } scalable;
    long interrupted_call; // -1 unless it is to be made again.
    bool is_timed;         // The kernel has kept what is left of its timeout, for restart_syscall.
} ht_thread_registers;

#define ht_register_pc(registers) ((registers)->general.pc)
#define ht_register_call_argument_2(registers) ((registers)->general.regs[1])
#define ht_register_call_argument_3(registers) ((registers)->general.regs[2])
#define ht_register_call_argument_4(registers) ((registers)->general.regs[3])

static inline bool ht_transfer_note(enum __ptrace_request request, int tid, long note, void *bytes, size_t size) {
    return !ptrace(request, tid, note, &(struct iovec){bytes, size});
}

static inline bool ht_has_scalable_state(const ht_thread_registers *registers) {
    return registers->scalable.header.flags & 1 && registers->scalable.header.size <= sizeof registers->scalable;
}

static inline bool ht_get_registers(int tid, ht_thread_registers *registers) {
    *registers = (ht_thread_registers){.interrupted_call = -1};
    ht_transfer_note(PTRACE_GETREGSET, tid, HT_NOTE_SVE, &registers->scalable, sizeof registers->scalable);
    return ht_transfer_note(PTRACE_GETREGSET, tid, NT_PRFPREG, &registers->vectors, sizeof registers->vectors) &&
           ht_transfer_note(PTRACE_GETREGSET, tid, NT_PRSTATUS, &registers->general, sizeof registers->general);
}

static inline bool ht_set_registers(int tid, ht_thread_registers *registers) {
    bool has_vectors =
        ht_has_scalable_state(registers)
            ? ht_transfer_note(PTRACE_SETREGSET, tid, HT_NOTE_SVE, &registers->scalable,
                               registers->scalable.header.size)
            : ht_transfer_note(PTRACE_SETREGSET, tid, NT_PRFPREG, &registers->vectors, sizeof registers->vectors);
    return has_vectors &&
           ht_transfer_note(PTRACE_SETREGSET, tid, NT_PRSTATUS, &registers->general, sizeof registers->general);
}

// The matrix extension's.
static inline bool ht_has_unsaved_state(int tid) {
    struct ht_vector_header streaming = {0}, matrix = {0};
    ht_transfer_note(PTRACE_GETREGSET, tid, HT_NOTE_STREAMING_SVE, &streaming, sizeof streaming);
    ht_transfer_note(PTRACE_GETREGSET, tid, HT_NOTE_MATRIX, &matrix, sizeof matrix);
    return streaming.flags & 1 || matrix.size > sizeof matrix;
}

enum { HT_REGISTERS_KEEP_CALL = false };

static inline long ht_interrupted_call(const ht_thread_registers *registers) {
    return registers->interrupted_call;
}

static inline long ht_restarted_call(const ht_thread_registers *registers) {
    return registers->interrupted_call;
}

static inline bool ht_is_epoll_wait(long number) {
    return number == SYS_epoll_pwait;
}

static inline bool ht_has_relative_timeout(const struct ht_blocked_call *call) {
    return call->number == SYS_nanosleep ||
           (call->number == SYS_clock_nanosleep && !(call->arguments[1] & TIMER_ABSTIME)) ||
           (call->number == SYS_futex && ((int)call->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT &&
            call->arguments[3]);
}

// A later call from the same place may have had another first argument. An event loop's does not.
static inline void ht_undo_interruption(ht_thread_registers *registers, const struct ht_blocked_call *earlier,
                                        bool is_same_sleep) {
    struct user_regs_struct *general = &registers->general;
    if (earlier->number < 0 || earlier->number == SYS_close || general->sp != earlier->sp ||
        general->regs[8] != (uint64_t)earlier->number)
        return;
    bool is_same_call =
        is_same_sleep || (ht_is_epoll_wait(earlier->number) && general->regs[1] == earlier->arguments[1]);
    if (general->pc == earlier->pc - HT_SVC_BYTES) {
        registers->interrupted_call = earlier->number;
        registers->is_timed = is_same_sleep && ht_has_relative_timeout(earlier);
    } else if (general->pc == earlier->pc && (long)general->regs[0] == -EINTR && is_same_call) {
        registers->interrupted_call = earlier->number;
        general->regs[0] = earlier->arguments[0];
        general->pc -= HT_SVC_BYTES;
    }
}

// The kernel would have done this on the way out of the stop.
static inline void ht_prepare_way_home(ht_thread_registers *home) {
    if (home->is_timed)
        home->general.regs[8] = SYS_restart_syscall;
}

static inline bool ht_can_save_processor_state(void) {
    return true;
}

// No instruction sets the pc without using up a register, so the stub's own way home is by rt_sigreturn. This is the
// kernel's frame for that, with our words where the signal's description would be.
struct ht_remote_call_frame {
    uint64_t visit_mask, errno_location;
    char unused[sizeof(siginfo_t) - 2 * sizeof(uint64_t)];
    uint64_t flags, link;
    stack_t signal_stack;
    uint64_t home_mask;
    char other_masks[120];
    mcontext_t registers;
};

_Static_assert(offsetof(struct ht_remote_call_frame, home_mask) == 168 &&
                   offsetof(struct ht_remote_call_frame, registers) ==
                       sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext),
               "the stub and the kernel know these");

struct ht_remote_call_box {
    uint64_t function;
    uint64_t arguments[2];
    uint64_t result_place;
    uint64_t result;
    uint64_t descriptor;
    uint64_t unused[2];
    char data[8128];
};

enum { HT_REMOTE_CALL_PAUSE_SIGNAL = SIGURG };

#define HT_REMOTE_CALL_PAUSE_CODE                                                                                      \
    "mov x8, #178; svc #0; mov x1, x0;"    /* gettid */                                                                \
    "mov x8, #172; svc #0;"                /* getpid */                                                                \
    "mov x2, #23; mov x8, #131; svc #0;\n" /* tgkill */

// x19 holds the frame, and x20 the box.
#define HT_DEFINE_REMOTE_CALL_STUB()                                                                                   \
    __asm__(".pushsection .rodata\n .balign 4\n"                                                                       \
            ".globl ht_stub_start, ht_stub_masked, ht_stub_paused, ht_stub_done, ht_stub_end\n"                        \
            "ht_stub_start: mov x19, sp;"                                                                              \
            "mov x0, #2; mov x1, x19; add x2, x19, #168; mov x3, #8; mov x8, #135; svc #0\n" /* mask */                \
            "ht_stub_masked: mov x0, #0; mov x1, #0x90000; mov x2, #3; mov x3, #0x22; movk x3, #2, lsl #16;"           \
            "mov x4, #-1; mov x5, #0; mov x8, #222; svc #0;" /* mmap */                                                \
            "tbnz x0, #63, 3f;"                                                                                        \
            "add x20, x0, #0x80000; mov sp, x20; mov x29, #0;"                                                         \
            "msr fpcr, xzr;"                                         /* The state that C code expects. */              \
            "ldr x0, [x19, #8]; blr x0; mov x21, x0; ldr w22, [x0];" /* errno */                                       \
            "mov x0, #-1; str x0, [x20, #40]\n"                                                                        \
            "1:" HT_REMOTE_CALL_PAUSE_CODE "ht_stub_paused: ldr x2, [x20]; str xzr, [x20]; cbz x2, 2f;"                \
            "ldp x0, x1, [x20, #8]; blr x2; ldr x1, [x20, #24]; str x0, [x1]; b 1b\n"                                  \
            "2: ldr w0, [x20, #40]; mov x8, #57; svc #0;" /* close */                                                  \
            "str w22, [x21];"                                                                                          \
            "mov sp, x19; sub x0, x20, #0x80000; mov x1, #0x90000; mov x8, #215; svc #0\n" /* munmap */                \
            "3:" HT_REMOTE_CALL_PAUSE_CODE /* A tracer that is still there does the rest itself. */                    \
            "ht_stub_done: mov x8, #139; svc #0\n"                                                                     \
            "ht_stub_end:\n"                                                                                           \
            ".popsection")

static inline uintptr_t ht_remote_call_frame_place(const ht_thread_registers *home) {
    return (home->general.sp - sizeof(struct ht_remote_call_frame)) & -(uintptr_t)16;
}

// The frame has room for scalable vectors of up to 96 bytes, which is more than any processor has. rt_sigreturn forgets
// what was left of a timeout, so the frame has the call as it was first made.
static inline struct ht_remote_call_frame ht_remote_call_frame_for(const ht_thread_registers *home) {
    enum { VECTORS_MAGIC = 0x46508001, SCALABLE_MAGIC = 0x53564501, NO_VALID_FLAGS = 0x70 };
    // The kernel leaves the signal stack alone if it rejects the one that is given.
    struct ht_remote_call_frame frame = {.signal_stack.ss_flags = NO_VALID_FLAGS};
    memcpy(frame.registers.regs, &home->general, sizeof home->general);
    struct {
        uint32_t magic, size, status, control;
        char registers[sizeof home->vectors.vregs];
        uint32_t scalable_magic, scalable_size;
        uint16_t vector_bytes, unused[3];
    } start = {VECTORS_MAGIC, offsetof(__typeof__(start), scalable_magic), home->vectors.fpsr, home->vectors.fpcr};
    memcpy(start.registers, home->vectors.vregs, sizeof start.registers);
    size_t bytes = (size_t)home->scalable.header.vector_bytes / 8 * (32 * 8 + 17), padded = ht_round_up(bytes, 16);
    if (ht_has_scalable_state(home) && sizeof start + padded < sizeof frame.registers.__reserved) {
        start.scalable_magic = SCALABLE_MAGIC;
        start.scalable_size = (uint32_t)(sizeof start - start.size + padded);
        start.vector_bytes = home->scalable.header.vector_bytes;
        memcpy(frame.registers.__reserved + sizeof start, home->scalable.registers, bytes);
    }
    memcpy(frame.registers.__reserved, &start, sizeof start);
    return frame;
}

static inline void ht_registers_enter(ht_thread_registers *registers, uintptr_t stub) {
    enum { BRANCH_TYPE = 3 << 10 }; // If it is set, the next instruction must be a landing pad.
    registers->general.sp = ht_remote_call_frame_place(registers);
    registers->general.pc = stub;
    registers->general.pstate &= ~(uint64_t)BRANCH_TYPE;
}

static inline uintptr_t ht_remote_call_box_of(const ht_thread_registers *paused) {
    return paused->general.regs[20];
}
