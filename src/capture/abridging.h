// Makes a capture smaller by giving up its lightest detail. Its sums stay exact, and what remains of a stack is true.
#pragma once

#include "capture/renumbering.h"

#define HT_OTHER_STACKS "[other stacks]"

struct ht_detail {
    size_t most_ended; // Processes that have ended and stay apart.
    // A call or a thread stays if it has this share of any view. Above 1 only the totals do. Fewer processes stay
    // apart as it rises.
    double least_share;
    size_t longest_string;
};

// A stack that is cut ends at HT_OTHER_STACKS, under its deepest caller that stays. It can be done again, with less
// detail.
void ht_abridge(struct ht_capture *capture, struct ht_detail detail, const struct ht_pins *pins);
