// How much of a profile its owners may not answer for, or answer for only vaguely.
#pragma once

#include "profile/profile.h"
#include "profile/stacks.h"

enum ht_caveat_kind {
    HT_CAVEAT_POOLED,   // Mapped by a built-in allocator, which hands it on to any caller.
    HT_CAVEAT_THREADED, // From a library's threads that are no pool of a Python's, under the line that started them.
    HT_CAVEAT_UNLINED,  // From a binary of the user's that has no line numbers.
    HT_CAVEAT_UNNAMED,  // From generated code, or the engine that runs it, where there was no perf map.
    HT_CAVEAT_TRACED,   // From a function whose line Python's JIT has not kept.
    HT_CAVEAT_STARTED,  // From child processes, under the line that started them.
    HT_CAVEAT_COUNT
};

struct ht_caveat {
    int64_t value; // In the view's unit.
    // Of the largest row: the allocator's outermost place if it is pooled, and otherwise its owner.
    const struct ht_place *place;
};

// What has generated the code in a capture.
enum ht_runtime { HT_RUNTIME_OTHER, HT_RUNTIME_V8, HT_RUNTIME_JVM };

enum ht_runtime ht_runtime_of(const struct ht_places *places);

struct ht_caveat ht_caveat_of(const struct ht_profile *profile, const struct ht_stacks *stacks,
                              enum ht_caveat_kind kind);
