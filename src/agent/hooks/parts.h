// What the files of hooks need of each other.
#pragma once

#include "agent/core/state.h"
#include "agent/loader/next.h"
#include "agent/loader/redirect.h"

// From C23, which older headers lack.
HT_EXPORT void free_sized(void *block, size_t size);
HT_EXPORT void free_aligned_sized(void *block, size_t alignment, size_t size);

// From glibc 2.34, which older headers lack.
// NOLINTNEXTLINE(readability-redundant-declaration)
HT_EXPORT int execveat(int folder, const char *path, char *const arguments[], char *const environment[], int flags);

// Defines the hook `prefix##name`, which counts `size` bytes for a call of `family.name`. Its slow path is a function
// of its own, so that the fast one saves no registers.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define HT_DEFINE_ALLOCATING_HOOK(linkage, prefix, family, name, parameters, arguments, size)                          \
    static HT_NOINLINE void *name##_slowly parameters {                                                                \
        return HT_ALLOCATE_FAST(size, HT_ALLOCATOR_MALLOC, family.name arguments);                                     \
    }                                                                                                                  \
    linkage void *prefix##name parameters {                                                                            \
        return ht_likely(ht_sampler_skips(size)) ? family.name arguments : name##_slowly arguments;                    \
    }

// All that allocate but malloc and realloc. calloc's product may overflow, since the allocator then refuses it.
#define HT_DEFINE_RARER_MALLOCS(linkage, prefix, family)                                                               \
    HT_DEFINE_ALLOCATING_HOOK(linkage, prefix, family, calloc, (size_t n, size_t size), (n, size), (n * size))         \
    HT_DEFINE_ALLOCATING_HOOK(linkage, prefix, family, memalign, (size_t to, size_t size), (to, size), size)           \
    HT_DEFINE_ALLOCATING_HOOK(linkage, prefix, family, aligned_alloc, (size_t to, size_t size), (to, size), size)      \
    HT_DEFINE_ALLOCATING_HOOK(linkage, prefix, family, valloc, (size_t size), (size), size)                            \
    HT_DEFINE_ALLOCATING_HOOK(linkage, prefix, family, pvalloc, (size_t size), (size), size)                           \
    static HT_NOINLINE int posix_memalign_slowly(void **result, size_t to, size_t size) {                              \
        int error = 0;                                                                                                 \
        (void)HT_ALLOCATE(size, HT_ALLOCATOR_MALLOC,                                                                   \
                          (error = family.posix_memalign(result, to, size), error ? NULL : *result));                  \
        return error;                                                                                                  \
    }                                                                                                                  \
    linkage int prefix##posix_memalign(void **result, size_t to, size_t size) {                                        \
        return ht_sampler_skips(size) ? family.posix_memalign(result, to, size)                                        \
                                      : posix_memalign_slowly(result, to, size);                                       \
    }
// NOLINTEND(bugprone-macro-parentheses)

// Tells the recorder that `node` created the thread whose stack this is. The caller is outside the gate.
void ht_label_stack(uintptr_t start, uintptr_t top, uint32_t node);

// The calling child of vfork may be putting itself under a seccomp filter. See ht_is_sandboxed.
void ht_exec_note_sandboxed_child(void);

// Redirects the C++ operators of an allocator that has replaced libc's, or undoes that.
void ht_redirect_operators(const struct link_map *allocator, bool on);

// Has new blocks of the malloc family cleared, for the sake of snapshots, or stops that.
void ht_clear_new_blocks(bool on);

// What libc's own malloc is to the program.
enum ht_libc_malloc_role {
    HT_LIBC_MALLOC_USED,     // The hooks on the malloc family call it directly.
    HT_LIBC_MALLOC_WRAPPED,  // The hooks may reach it through a wrapper, and must not count a request twice.
    HT_LIBC_MALLOC_REPLACED, // The hooks never reach it.
};

// Hooks the ways into libc's malloc that the hooks on the malloc family do not cover, or undoes that.
void ht_redirect_libc_malloc(enum ht_libc_malloc_role role, bool on);

// Whether `request`, which allocates and frees one byte, passes through a hook of ours. The thread is guarded, so a
// hook only counts the byte down. Afterwards the thread draws a new countdown.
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

void ht_python_hooks_update(void);

// Whether a mapping made from `caller` is capacity of the allocator that is built into free-threaded Python.
bool ht_is_python_capacity(uintptr_t caller, const void *hint, int flags);

// Hooks the library that a new thread will run, and returns its thread pool. NULL for a plain thread. From inside the
// gate.
struct ht_thread_pool *ht_hook_thread_pool_of(uintptr_t routine, const void *argument);

// For a library that has just been loaded, under the loader's lock. The caller is guarded, and outside the gate.
void ht_handoff_hooks_examine(const struct ht_object *library);

// Hooks the libraries that may have started their threads before we came, or removes all the hooks of handoffs.c.
// No other thread may be loading a library meanwhile.
void ht_handoff_hooks_update(bool on);

// Hooks __register_frame and __deregister_frame, if the library has them. No other thread may be loading one.
void ht_unwinders_examine(const struct link_map *library);

// Examines every library, or takes the hooks out again. No other thread may be loading a library.
void ht_unwinders_watch(bool is_needed);
