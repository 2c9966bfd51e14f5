// Uses known amounts of CPU time, and has a sample taken at every instruction.
#pragma once

#include <signal.h>
#include <sys/syscall.h>
#include <time.h>

#include "program.h"
#include "trap_flag.h"

HELPER long thread_ms(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

HELPER void spin_briefly(void) {
    for (volatile int i = 0; i < 50000; i++)
        continue;
}

#define FOR_MS(ms) for (long end_ms = thread_ms() + (ms); thread_ms() < end_ms;)

HELPER void burn_ms(long ms) {
    FOR_MS(ms)
    spin_briefly();
}

// Through the kernel, since glibc keeps its own signals out of every mask.
HELPER void block_signals(uint64_t mask) {
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &mask, NULL, sizeof mask);
}

static volatile long steps;

// The first thread's timer has the tag 0. Its signal waits until this returns, and so lands on the next instruction.
static void on_step(__attribute__((unused)) int number) {
    int saved = errno;
    steps++;
    block_signals((uint64_t)1 << (TIMER_SIGNAL - 1));
    siginfo_t info = {.si_signo = TIMER_SIGNAL, .si_code = SI_TIMER};
    CHECK(syscall(SYS_rt_tgsigqueueinfo, getpid(), getpid(), TIMER_SIGNAL, &info) == 0);
    errno = saved;
}

HELPER void sample_each_instruction(bool is_on) {
    signal(SIGTRAP, on_step);
    set_trap_flag(is_on);
}
