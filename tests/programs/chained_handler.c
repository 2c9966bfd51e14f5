// A second handler of SIGTERM calls the first, which it has learnt of as a strict ISO C program's signal() would.
#include <signal.h>
#include <stdio.h>

static volatile sig_atomic_t calls;
static sighandler_t previous;

static void first(int number) {
    calls += number == SIGTERM;
}

// The first handler takes one argument, so the register for a second may hold anything.
static void second(int number) {
    ((void (*)(int, long))(void (*)(void))previous)(number, 1);
}

int main(void) {
    signal(SIGTERM, first);
    previous = sysv_signal(SIGTERM, second);
    raise(SIGTERM);
    printf("%d\n", calls);
}
