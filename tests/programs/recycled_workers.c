// A server that replaces its one worker without end. Each worker allocates one block from each of the same stacks.
//     recycled_workers WORKERS STACKS
// Worker 7 also holds 64 MiB, and worker 11 is killed. The server prints their pids, and then the recorder's status.
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BLOCK_BYTES = 300000, LARGE_WORKER = 7, KILLED_WORKER = 11, DEPTH = 10 };

static void *volatile sink;

// Each call site stores something else afterwards, so that no compiler merges them.
__attribute__((noinline)) static void walk(int bits, int depth) {
    if (!depth) {
        sink = malloc(BLOCK_BYTES);
        free(sink);
    } else if (bits & 1) {
        walk(bits >> 1, depth - 1);
        sink = NULL;
    } else {
        walk(bits >> 1, depth - 1);
        sink = (void *)&sink;
    }
}

__attribute__((noinline)) static void hoard(void) {
    sink = malloc(64 << 20);
}

static void show_recorder(void) {
    char line[256];
    snprintf(line, sizeof line, "/proc/%d/status", getppid());
    FILE *status = fopen(line, "r");
    if (!status)
        exit(1);
    while (fgets(line, sizeof line, status))
        fputs(line, stdout);
    fclose(status);
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    // Only for speed.
    mallopt(M_MMAP_THRESHOLD, 1 << 24);
    mallopt(M_TRIM_THRESHOLD, 1 << 26);
    int pids[KILLED_WORKER + 1] = {0};
    for (long worker = 0, stacks = strtol(argv[2], NULL, 10); worker < strtol(argv[1], NULL, 10); worker++) {
        int pid = fork();
        if (!pid) {
            for (int stack = 0; stack < stacks; stack++)
                walk(stack, DEPTH);
            if (worker == LARGE_WORKER)
                hoard();
            if (worker == KILLED_WORKER)
                raise(SIGKILL);
            _exit(0);
        }
        if (worker <= KILLED_WORKER)
            pids[worker] = pid;
        wait(NULL);
    }
    printf("%d %d\n", pids[LARGE_WORKER], pids[KILLED_WORKER]);
    show_recorder();
    return 0;
}
