// What the functions of include/heaptide.h share. Unlike hooks they may use libc freely, while the thread is busy.
#pragma once

#include "agent/core/state.h"
#include "agent/loader/loader.h"
#include "heaptide.h"

// The same function in the copy of the library that does the work, or NULL if that is this one.
#define HT_IN_OTHER_AGENT(function)                                                                                    \
    ({                                                                                                                 \
        static void *ht_found = (void *)1;                                                                             \
        if (ht_unlikely(ht_load(ht_found) == (void *)1))                                                               \
            ht_store(ht_found, ht_address_in(ht_other_agent(), #function));                                            \
        (__typeof__(function) *)ht_load(ht_found);                                                                     \
    })

// Starts each function, so that a second copy of the library defers to the first.
#define HT_DEFER(function, ...)                                                                                        \
    __typeof__(function) *ht_other = HT_IN_OTHER_AGENT(function);                                                      \
    if (ht_unlikely(ht_other))                                                                                         \
    return ht_other(__VA_ARGS__)

#define HT_DEFER_VOID(function, ...)                                                                                   \
    __typeof__(function) *ht_other = HT_IN_OTHER_AGENT(function);                                                      \
    if (ht_unlikely(ht_other)) {                                                                                       \
        ht_other(__VA_ARGS__);                                                                                         \
        return;                                                                                                        \
    }

// Until the end of the scope, the thread is busy and cannot be cancelled. errno is then put back.
struct ht_uncounted {
    bool was_guarded;
    int cancel_state, saved_errno;
};

struct ht_uncounted ht_uncounted_begin(void);
void ht_uncounted_end(const struct ht_uncounted *scope);

#define HT_UNCOUNTED()                                                                                                 \
    __attribute__((cleanup(ht_uncounted_end), unused)) const struct ht_uncounted ht_uncounted = ht_uncounted_begin()

static inline void ht_unlock_session(const int *unused) {
    (void)unused;
    pthread_mutex_unlock(&ht_agent.session_lock);
}

// Until the end of the scope, recording neither starts nor stops. It follows HT_UNCOUNTED.
#define HT_HOLD_SESSION()                                                                                              \
    __attribute__((cleanup(ht_unlock_session), unused)) const int ht_held = pthread_mutex_lock(&ht_agent.session_lock)

// Fills in `error` unless it is NULL, and returns the code.
HT_PRINTF(4)
enum heaptide_code ht_api_fail(struct heaptide_error *error, enum heaptide_code code, int os_errno, const char *format,
                               ...);

enum heaptide_code ht_api_fail_abandoned(struct heaptide_error *error);

// Copies the caller's struct, which starts with its size, over a zeroed one of ours. Accepts NULL.
enum heaptide_code ht_api_copy_in(void *ours, size_t size, const void *theirs, struct heaptide_error *error);

// Copies as much of a struct as there is room for, and zeroes the rest of the room.
void ht_api_copy_resized(void *to, size_t room, const void *from, size_t length);

// The same for a struct that starts with its size, which is kept.
void ht_api_fill(void *theirs, const void *ours, size_t size);

static inline uint64_t ht_api_bytes(struct ht_tally tally) {
    return (uint64_t)ht_max(tally.bytes, 0);
}

static inline uint64_t ht_api_count(struct ht_tally tally) {
    return (uint64_t)ht_max(tally.blocks + HT_ONE_BLOCK / 2, 0) / HT_ONE_BLOCK;
}

// Sets a pair of fields, such as live_bytes and live_count.
#define HT_SET_FIGURES(stats, name, tally)                                                                             \
    ((stats)->name##_bytes = ht_api_bytes(tally), (stats)->name##_count = ht_api_count(tally))
