// The functions that the program would have called without us: the next definition of each name after ours.
#pragma once

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#include "agent/loader/loader.h"

// posix_spawn and its kin.
typedef int ht_spawn_function(int *child, const char *path, const posix_spawn_file_actions_t *actions,
                              const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[]);

HT_EXPORT ht_spawn_function pidfd_spawn, pidfd_spawnp; // From glibc 2.39. Before that there is no next definition.

// clang-format off
#define HT_MALLOC_FAMILY(X) \
    X(malloc) X(free) X(calloc) X(realloc) X(memalign) X(aligned_alloc) X(posix_memalign) X(valloc) X(pvalloc)
#define HT_OTHER_NEXT_FUNCTIONS(X) \
    X(mmap) X(munmap) X(mremap) X(mprotect) X(shmat) X(shmdt) X(dlclose) X(sigaction) X(signal) \
    X(connect) X(accept4) \
    X(pthread_create) X(thrd_create) X(pthread_setname_np) X(clone) X(prctl) X(wait4) X(waitpid) X(waitid) X(_exit) \
    X(execve) X(fexecve) X(execvpe) X(posix_spawn) X(posix_spawnp) X(pidfd_spawn) X(pidfd_spawnp) X(system) X(popen)
// clang-format on
#define HT_POINTER_TO(name) __typeof__(name) *name; // NOLINT(bugprone-macro-parentheses)

struct ht_malloc_family {
    HT_MALLOC_FAMILY(HT_POINTER_TO)
};

struct ht_next {
    struct ht_malloc_family heap;
    HT_OTHER_NEXT_FUNCTIONS(HT_POINTER_TO)
    void *jumps[5]; // sigsetjmp, and then longjmp under each of its names.

    struct ht_object allocator; // The library that has replaced libc's malloc. It holds no address if none has.
    bool is_before_libc, is_first_malloc;
    bool is_bypassed; // The program defines malloc itself, so calls do not come to us.
    bool is_ready;
};

extern HT_HIDDEN struct ht_next ht_next;

void ht_next_resolve(void);

// Takes the malloc family from the first object that has it, from `first` on.
void ht_next_resolve_allocator(const struct link_map *first);

// A hook's slow path calls this before it uses ht_next, unless it has called ht_enter. A thread's first allocation
// always takes the slow path, and `free` may be used at any time.
HT_INLINE void ht_next_require(void) {
    if (ht_unlikely(!ht_acquire(ht_next.is_ready))) // With the release in ht_next_resolve.
        ht_next_resolve();
}

#define HT_NEXT(name) (ht_next_require(), ht_next.name)
