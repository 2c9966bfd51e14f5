// How much of a profile its owners may not answer for, or answer for only vaguely.
#pragma once

#include "profile/profile.h"
#include "profile/stacks.h"

enum ht_doubt_kind {
    HT_DOUBT_POOLED,   // Mapped by a built-in allocator, which hands it on to any caller.
    HT_DOUBT_THREADED, // From a library's threads that are no pool of a Python's, under the line that started them.
    HT_DOUBT_UNLINED,  // From a binary of the user's that has no line numbers.
    HT_DOUBT_SCRIPTED, // From the V8 engine, for JavaScript whose frames have no names.
    HT_DOUBT_COUNT
};

struct ht_doubt {
    int64_t value; // In the view's unit.
    // Of the largest row: the allocator's outermost place if it is pooled, and otherwise its owner.
    const struct ht_place *place;
};

struct ht_doubt ht_doubt_of(const struct ht_profile *profile, const struct ht_stacks *stacks, enum ht_doubt_kind kind);
