// What the functions of include/heaptide.h share. Unlike hooks they may use libc freely, while the thread is guarded.
#pragma once

#include "agent/core/word_table.h"
#include "agent/loader/loader.h"
#include "agent/session.h"
#include "heaptide.h"

// Starts each function, so that a second copy of the library defers to the first, which does the work.
#define HT_DEFER(function, ...)                                                                                        \
    static void *ht_found = (void *)1;                                                                                 \
    if (ht_unlikely(ht_load(ht_found) == (void *)1))                                                                   \
        ht_store(ht_found, ht_address_in(ht_other_agent(), #function));                                                \
    __typeof__(function) *ht_other = ht_load(ht_found);                                                                \
    if (ht_unlikely(ht_other))                                                                                         \
    return ht_other(__VA_ARGS__)

static inline void ht_unlock_session(const int *unused) {
    (void)unused;
    pthread_mutex_unlock(&ht_agent.session_lock);
}

// Until the end of the scope, recording neither starts nor stops. The macro follows HT_OUTSIDE_CALL.
#define HT_HOLD_SESSION()                                                                                              \
    __attribute__((cleanup(ht_unlock_session), unused)) const int ht_held = pthread_mutex_lock(&ht_agent.session_lock)

// Fills in `error` unless it is NULL, and returns the code.
HT_PRINTF(4)
enum heaptide_code ht_api_fail(struct heaptide_error *error, enum heaptide_code code, int os_errno, const char *format,
                               ...);

enum heaptide_code ht_api_fail_abandoned(struct heaptide_error *error);
enum heaptide_code ht_api_require_recording(struct heaptide_error *error);

// Copies the caller's struct, which starts with its size, over a zeroed one of ours. Accepts NULL.
enum heaptide_code ht_api_copy_in(void *ours, size_t size, const void *theirs, struct heaptide_error *error);

// Copies as much of a struct as there is room for, and zeroes the rest of the room.
void ht_api_copy_resized(void *to, size_t room, const void *from, size_t length);

// Fills in the caller's struct, which starts with its size, and keeps that size.
void ht_api_fill(void *theirs, const void *ours, size_t size);

static inline uint64_t ht_api_bytes(struct ht_tally tally) {
    return (uint64_t)ht_max(tally.bytes, 0);
}

static inline uint64_t ht_api_count(struct ht_tally tally) {
    return (uint64_t)ht_max(tally.blocks + HT_ONE_BLOCK / 2, 0) / HT_ONE_BLOCK;
}

// Sets a pair of fields, such as live_bytes and live_count.
#define HT_SET_STATS(stats, name, tally)                                                                               \
    ((stats)->name##_bytes = ht_api_bytes(tally), (stats)->name##_count = ht_api_count(tally))

// Finds a file that is installed with this library, wherever the tree has been moved.
// `relative` starts from the library's folder. Returns NULL if that is not known. The caller frees the path.
char *ht_path_beside_library(const char *relative);

// Fills the caller's array from a table whose keys are nodes plus 1, largest first, and returns how many it filled.
size_t ht_rank_stacks(const struct ht_word_table *table,
                      struct ht_tally value_of(const void *record, const void *context), const void *context,
                      struct heaptide_stack *stacks, size_t capacity, size_t item_size);
