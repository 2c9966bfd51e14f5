// The floor of a history is, at each point, what was never given back afterwards. It only rises, like stairs.
#pragma once

#include "profile/leaks/site_history.h"

// Points count from the history's first.
struct ht_envelope {
    struct ht_stair {
        double point, bytes;
    } steps[HT_POINTS];
    size_t count;
    size_t end;         // The last point whose floor has had as long to fall as earlier ones needed.
    double swing_bytes; // The most that was given back after the start-up.
    // Apart from the start-up and a trifle, the rise is in `later_count` steps, of which the first is at `onset`.
    double onset;
    size_t later_count;
};

// `bytes` runs from 0 to `last`. A step that dwarfs all the others, being something loaded once, is left out.
void ht_envelope_init(struct ht_envelope *stairs, const double *bytes, size_t last);

// Each step is spread over the wait for it, so that even steps and a buffer that doubles both make a straight line.
double ht_envelope_rise(const struct ht_envelope *stairs, double from, double to);

// The variance of that rise, if the steps come at random.
double ht_envelope_variance(const struct ht_envelope *stairs, double from, double to);

// How many points may pass without a step before the climb is taken to be over. Needs three steps.
double ht_envelope_patience(const struct ht_envelope *stairs);
