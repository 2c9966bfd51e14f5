// Why resident memory is as high as it is. It is known for each process and for the tree, and not for threads.
#pragma once

#include "profile/selection.h"

extern const char *const ht_part_keys[HT_PART_COUNT];  // For programs, such as "allocator_free".
extern const char *const ht_part_words[HT_PART_COUNT]; // For people, such as "the allocator's free space".

struct ht_explanation {
    bool is_known; // If not, the rest is 0: no RSS scan was taken.
    int64_t time_ns;
    int64_t resident_bytes; // The sum of the parts. Over several processes, pages that they share count once.
    int64_t parts[HT_PART_COUNT];
    int64_t untouched_bytes;   // Live heap that was not resident.
    int64_t mapped_file_bytes; // Whether resident or not, in the process that has the most.
    int64_t fullness;          // For ranking: of several moments, the last with the most is the fullest.
};

// The time of the fullest RSS scan of the selection's processes within its window, or of the last one by its `at_ns`.
int64_t ht_resident_moment(const struct ht_capture *capture, const struct ht_selection *selection);

// From the last RSS scan that each selected process had by then. INT64_MAX is the end.
struct ht_explanation ht_explain_resident(const struct ht_capture *capture, const struct ht_selection *selection,
                                          int64_t time_ns);
