#include "profile/leaks/envelope.h"

// Returns the longest time for which the history stayed well above its floor.
static size_t find_floor(const double *bytes, size_t last, double *floor, double *swing_bytes) {
    floor[last] = bytes[last];
    for (size_t at = last; at--;)
        floor[at] = fmin(bytes[at], floor[at + 1]);
    *swing_bytes = 0;
    for (size_t at = last / 8; at <= last; at++)
        *swing_bytes = fmax(*swing_bytes, bytes[at] - floor[at]);
    size_t longest = 0, length = 0;
    bool is_high = false;
    for (size_t at = 0; at <= last; at++) {
        double above = bytes[at] - floor[at];
        is_high = above > 0 && (is_high || (at >= last / 8 && above > *swing_bytes / 4));
        length = above > 0 ? length + 1 : 0;
        longest = is_high ? ht_max(longest, length) : longest;
    }
    return longest;
}

// A short climb is one step, however many points it took.
static void find_steps(struct ht_envelope *stairs, const double *floor, size_t longest_climb) {
    for (size_t at = 1, past; at <= stairs->end; at = past + 1) {
        for (past = at; past <= stairs->end && floor[past] > floor[past - 1];)
            past++;
        size_t stride = past - at <= longest_climb ? past - at : 1;
        for (size_t from = at - 1; from + 1 < past; from += stride)
            stairs->steps[stairs->count++] =
                (struct ht_stair){(double)(from + stride), floor[from + stride] - floor[from]};
    }
}

static void drop_lone_step(struct ht_envelope *stairs, size_t first) {
    size_t largest = first;
    double next_bytes = 0;
    for (size_t at = first + 1; at < stairs->count; at++) {
        next_bytes = fmax(next_bytes, fmin(stairs->steps[largest].bytes, stairs->steps[at].bytes));
        largest = stairs->steps[at].bytes > stairs->steps[largest].bytes ? at : largest;
    }
    if (largest < stairs->count && stairs->steps[largest].bytes > 6 * next_bytes)
        memmove(&stairs->steps[largest], &stairs->steps[largest + 1],
                (--stairs->count - largest) * sizeof *stairs->steps);
}

static void find_onset(struct ht_envelope *stairs, size_t first) {
    double whole = 0, passed = 0;
    for (size_t at = first; at < stairs->count; at++)
        whole += stairs->steps[at].bytes;
    for (size_t at = first; at < stairs->count; at++) {
        passed += stairs->steps[at].bytes;
        if (passed > whole / 50 && stairs->steps[at].bytes > whole / (4 * HT_POINTS) && !stairs->later_count++)
            stairs->onset = stairs->steps[at].point;
    }
}

void ht_envelope_init(struct ht_envelope *stairs, const double *bytes, size_t last) {
    double floor[HT_POINTS];
    *stairs = (struct ht_envelope){0};
    stairs->end = last - find_floor(bytes, last, floor, &stairs->swing_bytes);
    find_steps(stairs, floor, last / 16);
    size_t first_after_start_up = 0;
    while (first_after_start_up < stairs->count && stairs->steps[first_after_start_up].point <= (double)last / 20)
        first_after_start_up++;
    drop_lone_step(stairs, first_after_start_up);
    find_onset(stairs, first_after_start_up);
}

static double share_within(const struct ht_envelope *stairs, size_t at, double from, double to) {
    double start = at ? stairs->steps[at - 1].point : 0, end = stairs->steps[at].point;
    return fmax(fmin(end, to) - fmax(start, from), 0) / (end - start);
}

double ht_envelope_rise(const struct ht_envelope *stairs, double from, double to) {
    double rise = 0;
    for (size_t at = 0; at < stairs->count; at++)
        rise += stairs->steps[at].bytes * share_within(stairs, at, from, to);
    return rise;
}

double ht_envelope_variance(const struct ht_envelope *stairs, double from, double to) {
    double variance = 0;
    for (size_t at = 1; at < stairs->count; at++)
        if (stairs->steps[at].point - stairs->steps[at - 1].point > 1)
            variance += pow(stairs->steps[at].bytes * share_within(stairs, at, from, to), 2);
    return variance;
}

double ht_envelope_patience(const struct ht_envelope *stairs) {
    const struct ht_stair *last = &stairs->steps[stairs->count - 1];
    double longest = 0, next_longest = 0, longest_lately = 0;
    for (size_t at = 1; at < stairs->count; at++) {
        double since = stairs->steps[at - 1].point, wait = since >= stairs->onset ? stairs->steps[at].point - since : 0;
        next_longest = fmax(next_longest, fmin(longest, wait));
        longest = fmax(longest, wait);
        longest_lately = at >= stairs->count / 2 ? fmax(longest_lately, wait) : 0;
    }
    // One long wait, as between two loads, makes no rhythm.
    double longest_wait = fmin(longest_lately, 2.5 * next_longest);
    bool is_doubling = last->bytes > 1.4 * last[-1].bytes && last[-1].bytes > 1.4 * last[-2].bytes;
    // A program may well rest for a moment between its work and its end, and that adds to the wait for a step.
    double length = last->point - stairs->onset;
    return fmax(fmax((is_doubling ? 2.3 : 1.5) * longest_wait, 0.18 * length), 1.15 * longest_wait + 0.12 * length);
}
