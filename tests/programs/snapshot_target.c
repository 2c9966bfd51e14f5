// Native programs to take snapshots of.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "program.h"

enum { PIECES = 512 };

void *pieces[PIECES], *settings;

STEP void fill(void) {
    for (size_t i = 0; i < PIECES; i++)
        pieces[i] = hold(64 * KIB);
}

STEP void brief_high(void) {
    settings = hold(MIB);
    fill();
    for (size_t i = 0; i < PIECES; i++)
        free(pieces[i]);
    memset(pieces, 0, sizeof pieces);
}

STEP void one_block(void) {
    settings = hold(32 * MIB);
    free(keep(settings));
    settings = NULL;
}

static pthread_barrier_t ready;

static void *hold_and_wait(void *fd) {
    void *volatile block = hold(8 * MIB);
    pthread_barrier_wait(&ready);
    CHECK(read(*(int *)fd, &(char){0}, 1) >= 0);
    return block;
}

static void *hold_and_spin(__attribute__((unused)) void *unused) {
    void *volatile block = hold(4 * MIB);
    pthread_barrier_wait(&ready);
    while (block)
        continue;
    return NULL;
}

STEP void other_stacks(void) {
    static int ends[2];
    CHECK(!pipe(ends) && !pthread_barrier_init(&ready, NULL, 3));
    start_thread(hold_and_wait, &ends[0]);
    start_thread(hold_and_spin, NULL);
    pthread_barrier_wait(&ready);
}

// By bare system calls, which the agent does not see: it has to ask the kernel.
static void filter_clone(uint32_t verdict) {
    struct sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 1),
                                  BPF_STMT(BPF_RET | BPF_K, verdict), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    CHECK(!syscall(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    CHECK(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){COUNT(steps), steps}));
}

STEP void killed_for_cloning(void) {
    filter_clone(SECCOMP_RET_KILL_PROCESS);
    fill();
}

STEP void confined(void) {
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    killed_for_cloning();
}

STEP void waits(void) {
    if (amount)
        filter_clone(SECCOMP_RET_KILL_PROCESS);
    fill();
    puts("ready");
    CHECK(getchar() == EOF);
}

// For a Python class's tp_traverse.

void crash(void) {
    abort();
}

void wait_forever(void) {
    for (;;)
        pause();
}

void spin_forever(void) {
    for (;;)
        keep(NULL);
}

MAIN(SCENARIO(brief_high), SCENARIO(one_block), SCENARIO(other_stacks), SCENARIO(killed_for_cloning),
     SCENARIO(confined), SCENARIO(waits))
