// Takes random deep paths through frames of several shapes, each path sharing a part with the one before. Along them it
// keeps blocks, each of its own size, and prints the size and the functions that backtrace() sees, outermost first.
#include <alloca.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_DEPTH = 40, MAX_FRAMES = 256, BLOCK_COUNT = 600, FIRST_SIZE = 300000 };

#define USE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")
#define STEP __attribute__((noinline)) void

static void *blocks[BLOCK_COUNT];
static size_t block_count, block_limit;
static unsigned seed = 1;
static int interrupted_depth;

static int draw(int limit) {
    return rand_r(&seed) % limit;
}

STEP path_keep_block(void) {
    void *addresses[MAX_FRAMES];
    size_t size = FIRST_SIZE + block_count;
    blocks[block_count++] = malloc(size);
    USE(blocks);
    printf("%zu", size);
    for (int left = backtrace(addresses, MAX_FRAMES); left; left--) {
        Dl_info info;
        if (dladdr((char *)addresses[left - 1] - 1, &info) && info.dli_sname)
            printf(" %s", info.dli_sname);
    }
    putchar('\n');
}

STEP path_go_on(int depth);

STEP path_plain(int depth) {
    path_go_on(depth);
    USE(0);
}

// It leaves the stack as its twin does, but for one return address.
STEP path_plain_twin(int depth) {
    path_go_on(depth);
    USE(1);
}

STEP path_alloca(int depth) {
    USE(alloca((size_t)draw(4) * 16 + 1));
    path_go_on(depth);
    USE(0);
}

STEP path_realigned(int depth) {
    _Alignas(64) char buffer[64];
    USE(alloca((size_t)depth + 1));
    path_go_on(depth);
    USE(buffer);
}

STEP path_handler(int number) {
    path_go_on(interrupted_depth);
    USE(number);
}

STEP path_signal(int depth) {
    interrupted_depth = depth;
    raise(SIGUSR1);
    USE(0);
}

STEP path_go_on(int depth) {
    static void (*const steps[])(int) = {path_plain,  path_plain_twin, path_plain,     path_plain_twin,
                                         path_alloca, path_alloca,     path_realigned, path_signal};
    do {
        if (depth == MAX_DEPTH || draw(16) == 0)
            path_keep_block();
        else
            steps[draw(sizeof steps / sizeof *steps)](depth + 1);
    } while (block_count < block_limit && (depth == 0 || draw(4) == 0));
}

static void *wander(void *limit) {
    block_limit = (size_t)limit;
    path_go_on(0);
    return NULL;
}

int main(void) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = path_handler, .sa_flags = SA_NODEFER}, NULL);
    wander((void *)(BLOCK_COUNT / 2));
    pthread_t thread;
    return pthread_create(&thread, NULL, wander, (void *)BLOCK_COUNT) || pthread_join(thread, NULL);
}
