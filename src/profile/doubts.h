// How much of a profile its owners may not answer for, or answer for only vaguely.
#pragma once

#include "profile/profile.h"
#include "profile/stacks.h"

enum ht_doubt_kind {
    HT_DOUBT_POOLED,   // Mapped by a built-in allocator, which hands it on to any caller.
    HT_DOUBT_THREADED, // From a library's threads that are no pool of a Python's, under the line that started them.
    HT_DOUBT_UNLINED,  // From a binary of the user's that has no line numbers.
    HT_DOUBT_UNNAMED,  // From generated code, or the engine that runs it, where there was no perf map.
    HT_DOUBT_TRACED,   // From a function whose line Python's JIT has not kept.
    HT_DOUBT_STARTED,  // From child processes, under the line that started them.
    HT_DOUBT_COUNT
};

struct ht_doubt {
    int64_t value; // In the view's unit.
    // Of the largest row: the allocator's outermost place if it is pooled, and otherwise its owner.
    const struct ht_place *place;
};

// What has generated the code in a capture.
enum ht_runtime { HT_RUNTIME_OTHER, HT_RUNTIME_V8, HT_RUNTIME_JVM };

enum ht_runtime ht_runtime_of(const struct ht_places *places);

struct ht_doubt ht_doubt_of(const struct ht_profile *profile, const struct ht_stacks *stacks, enum ht_doubt_kind kind);
