// Which sites grow, which have levelled off and which were loaded once; and what was never freed.
#pragma once

#include "base/clock.h"
#include "profile/groups.h"
#include "profile/leaks/trend.h"

// A shorter time is all start-up, and fewer ticks have no shape.
#define HT_LEAST_JUDGED_NS (3 * HT_SECOND / 2)
enum { HT_LEAST_JUDGED_TICKS = 12, HT_SITE_POINTS = HT_POINTS / 2 };

// A group of a table. One that has both a leak and something else, such as a shared helper, makes two sites.
struct ht_site {
    uint32_t member; // As in struct ht_group: by line, the owner's place.
    enum ht_verdict verdict;
    struct ht_amount amount; // At the end of its history.
    int64_t peak_bytes;
    double bytes_per_second, bytes_per_second_error; // 0 unless it is growing.
    uint32_t node;                                   // The stack that has the most of it, or the most of its growth.
    uint32_t caller; // If the group makes two sites and their callers differ, the place that calls this one. Or 0.
    uint32_t process_count;
    int64_t history[HT_SITE_POINTS]; // Its live bytes, in equal spans of the time that was judged.
};

struct ht_leaks {
    bool is_judged; // If not, the time was too short, and there are no sites.
    int64_t from_ns, to_ns;
    size_t tick_count;
    // The growing sites, the fastest first. Then the largest of the others.
    HT_VECTOR(struct ht_site) sites;
    size_t growing_count, unlisted_count;
    double bytes_per_second, bytes_per_second_error; // Of all growing sites.
    double diffuse_bytes_per_second; // Of all other sites, if together they grow although none does alone.
};

struct ht_leak_search {
    const struct ht_stacks *stacks;
    const struct ht_selection *selection; // Its view matters only if it is a moment or the resident one.
    enum ht_grouping by;
    size_t most_others;           // Of the sites that are not growing.
    const uint32_t *suppressions; // From ht_suppressions_match, or NULL.
};

// Takes a pass over the timeline and a few over the rows.
void ht_leaks_init(struct ht_leaks *leaks, const struct ht_leak_search *search);
void ht_leaks_deinit(struct ht_leaks *leaks);

#define HT_AUTO_LEAKS __attribute__((cleanup(ht_leaks_deinit)))

// In so short a time, the ordinary growth of a batch job cannot be told from a leak.
static inline bool ht_leaks_are_brief(const struct ht_leaks *leaks) {
    return leaks->to_ns - leaks->from_ns < 30 * HT_SECOND;
}
