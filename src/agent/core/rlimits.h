// The agent's memory counts against the program's RLIMIT_AS and RLIMIT_DATA. So that no allocation of the program's
// fails for its sake, the agent stops recording and gives its memory back when room runs short.
//
// A request on a fast path is never seen to fail, but it is small: the slow paths watch the room, and stop while there
// is a margin left. A large request takes a slow path, and is made again if it fails.
#pragma once

#include "base/compiler.h"

// RLIMIT_AS, or more than there is if there is none.
uint64_t ht_rlimits_address_space(void);

// For a slow path, as the program takes about this many bytes. Checks now and then, and abandons recording if the room
// is within the margin. The memory is given back later, by a thread that is outside the gate.
void ht_rlimits_watch(size_t bytes);

// Checks at once, if the process had a limit at the last check. For room that is not taken as heap.
void ht_rlimits_check(void);

// Whether the agent may map this much more and leave the margin.
bool ht_rlimits_allow(size_t bytes);

// Gives the memory back, if recording has been abandoned for want of memory. Does nothing inside the gate.
void ht_rlimits_give_back_if_due(void);

// After a request has failed: gives the memory back if that may help, and returns whether to try again.
// A request that `is_resize` needs only the room that it grows by.
bool ht_rlimits_make_room(size_t size, bool is_resize);

// Evaluates `attempt`, which gives a pointer, once more if it fails and room has been made.
#define HT_WITH_ROOM(size, is_resize, attempt)                                                                         \
    ({                                                                                                                 \
        void *ht_attempted;                                                                                            \
        bool ht_is_first_attempt = true;                                                                               \
        while (ht_unlikely(!(ht_attempted = (attempt))) && ht_is_first_attempt &&                                      \
               ht_rlimits_make_room(size, is_resize))                                                                  \
            ht_is_first_attempt = false;                                                                               \
        ht_attempted;                                                                                                  \
    })
