// The functions that the program would have called without us: the next definition of each name after ours.
#pragma once

#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <threads.h>

#include "agent/loader/loader.h"

// posix_spawn and its kin.
typedef int ht_spawn_function(int *child, const char *path, const posix_spawn_file_actions_t *actions,
                              const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[]);

struct ht_malloc_family {
    void *(*malloc)(size_t);
    void (*free)(void *);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    void *(*memalign)(size_t, size_t);
    void *(*aligned_alloc)(size_t, size_t);
    int (*posix_memalign)(void **, size_t, size_t);
    void *(*valloc)(size_t);
    void *(*pvalloc)(size_t);
};

struct ht_next {
    struct ht_malloc_family heap;

    void *(*mmap)(void *, size_t, int, int, int, off_t);
    int (*munmap)(void *, size_t);
    void *(*mremap)(void *, size_t, size_t, int, ...);
    int (*mprotect)(void *, size_t, int);

    int (*pthread_create)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
    int (*thrd_create)(thrd_t *, thrd_start_t, void *);
    int (*pthread_setname_np)(pthread_t, const char *);
    int (*clone)(int (*)(void *), void *, int, void *, ...);
    int (*prctl)(int, ...);
    int (*sigaction)(int, const struct sigaction *, struct sigaction *);
    sighandler_t (*signal)(int, sighandler_t);

    int (*execve)(const char *, char *const[], char *const[]);
    int (*fexecve)(int, char *const[], char *const[]);
    int (*execvpe)(const char *, char *const[], char *const[]);
    ht_spawn_function *posix_spawn, *posix_spawnp;
    ht_spawn_function *pidfd_spawn, *pidfd_spawnp; // NULL before glibc 2.39.
    int (*system)(const char *);
    FILE *(*popen)(const char *, const char *);
    int (*connect)(int, const struct sockaddr *, socklen_t);
    int (*accept4)(int, struct sockaddr *, socklen_t *, int);

    pid_t (*wait4)(pid_t, int *, int, struct rusage *);
    pid_t (*waitpid)(pid_t, int *, int);
    int (*waitid)(idtype_t, id_t, siginfo_t *, int);
    void (*_exit)(int);
    int (*dlclose)(void *);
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
    if (ht_unlikely(!ht_acquire(ht_next.is_ready)))
        ht_next_resolve();
}
