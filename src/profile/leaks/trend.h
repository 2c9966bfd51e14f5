// Judges one history by its shape. docs/leaks.md says what the verdicts mean, and trend.c has the rules.
#pragma once

#include "profile/leaks/site_history.h"

enum ht_verdict { HT_GROWING, HT_PLATEAU, HT_STEADY, HT_UNSURE, HT_VERDICT_COUNT };

extern const char *const ht_verdict_names[HT_VERDICT_COUNT];

struct ht_trend {
    enum ht_verdict verdict;
    // The rest is 0 unless it is growing or unsure.
    double bytes_per_point, error_per_point;
    uint32_t since_point; // From when that rate has held.
};

// False if no history with this sketch is growing.
bool ht_may_be_growing(struct ht_sketch sketch);

struct ht_trend ht_trend_of(const struct ht_site_history *history);
