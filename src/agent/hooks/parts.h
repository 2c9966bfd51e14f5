// What the files of hooks need of each other.
#pragma once

#include "agent/core/state.h"
#include "agent/loader/next.h"
#include "agent/loader/redirect.h"

// From C23, which older headers lack.
HT_EXPORT void free_sized(void *block, size_t size);
HT_EXPORT void free_aligned_sized(void *block, size_t alignment, size_t size);

// From glibc 2.34 and 2.39, which older headers lack.
// NOLINTNEXTLINE(readability-redundant-declaration)
HT_EXPORT int execveat(int folder, const char *path, char *const arguments[], char *const environment[], int flags);
HT_EXPORT ht_spawn_function pidfd_spawn, pidfd_spawnp;

// The calling child of vfork may be putting itself under a seccomp filter. See ht_is_sandboxed.
void ht_exec_note_sandboxed_child(void);

// C++'s operators, for an allocator that has replaced libc's. Returns how many there are.
size_t ht_allocator_extensions(struct ht_redirection **list);

// What libc's own malloc is to the program.
enum ht_libc_malloc_role {
    HT_LIBC_MALLOC_USED,     // The hooks on the malloc family call it directly.
    HT_LIBC_MALLOC_WRAPPED,  // They may reach it through a wrapper, and a request must not be counted again there.
    HT_LIBC_MALLOC_REPLACED, // They never reach it.
};

// Hooks the ways into libc's malloc that the hooks on the malloc family do not cover, or undoes that.
void ht_redirect_libc_malloc(enum ht_libc_malloc_role role, bool on);

// Whether `request`, which allocates and frees one byte, passes through a hook of ours. The thread is busy, so a hook
// only counts the byte down. Afterwards the thread draws a new countdown.
#define HT_REACHES_A_HOOK(request)                                                                                     \
    ({                                                                                                                 \
        ht_tls.countdown = 2;                                                                                          \
        (request);                                                                                                     \
        bool ht_was_counted = ht_tls.countdown != 2;                                                                   \
        ht_tls.countdown = ht_tls.recording_number = 0;                                                                \
        ht_was_counted;                                                                                                \
    })

// Examines the libraries that are loaded, and from then on each new one; or stops that. Until they are watched, no
// other thread may be loading a library.
void ht_libraries_watch(bool is_needed);
bool ht_libraries_are_watched(void);

void ht_python_hooks_update(void);

// Whether a mapping made from `caller` is capacity of the allocator that is built into free-threaded Python.
bool ht_is_python_capacity(uintptr_t caller, const void *hint, int flags);
