/* Isolates one cost at a time.
 *   probe calls LIVE     prints the nanoseconds that a call to malloc or free takes beside so many live blocks
 *   probe processes N    runs `true` N times
 *   probe stacks LEAVES  keeps a block from each leaf of a binary tree of calls */
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// So few blocks change that they stay in the processor's cache and in malloc's, however many are live.
enum { SLOTS = 256, STEPS = 5000000 };

static void *volatile kept;

static double now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void time_calls(long live) {
    static void *volatile slots[SLOTS];
    for (long i = 0; i < live; i++)
        kept = malloc(24);
    double start_ns = now_ns();
    for (size_t i = 0; i < STEPS; i++) {
        free(slots[i % SLOTS]);
        slots[i % SLOTS] = malloc(16 + i % SLOTS);
    }
    printf("%f\n", (now_ns() - start_ns) / (2 * STEPS));
}

static void run_processes(long count) {
    for (long i = 0; i < count; i++) {
        pid_t child;
        if (posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, environ))
            exit(1);
        waitpid(child, NULL, 0);
    }
}

// The two calls are on different lines, so each path through them is a stack of its own.
__attribute__((noinline)) static void branch(long leaves) { // NOLINT(misc-no-recursion)
    if (leaves <= 1) {
        kept = malloc(16);
        return;
    }
    branch(leaves / 2);
    branch(leaves - leaves / 2);
    kept = NULL; // Keeps the second from becoming a jump.
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    long amount = strtol(argv[2], NULL, 10);
    if (strcmp(argv[1], "calls") == 0)
        time_calls(amount);
    else if (strcmp(argv[1], "processes") == 0)
        run_processes(amount);
    else
        branch(amount);
    return 0;
}
