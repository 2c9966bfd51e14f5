// Which sites grow, which have levelled off and which were loaded once; and what was never freed.
#pragma once

#include "profile/groups.h"
#include "profile/leaks/trend.h"

enum { HT_SITE_POINTS = HT_POINTS / 2 };

// The part of a site's growth that came through one line.
struct ht_leak_caller {
    uint32_t place;
    double bytes_per_second;
};

typedef HT_VECTOR(struct ht_leak_caller) ht_leak_callers;

// The part of a site's growth that came under one tag.
struct ht_leak_tag {
    uint32_t frame;
    double bytes_per_second;
    double bytes_per_entry; // For each time that work began under the tag, such as a request. 0 if that is not known.
};

typedef HT_VECTOR(struct ht_leak_tag) ht_leak_tags;

// A group of a table. One that has both a leak and something else, such as a shared helper, makes two sites.
struct ht_site {
    uint32_t member; // As in struct ht_group: by line, the owner's place.
    enum ht_verdict verdict;
    struct ht_amount amount; // At the end of its history.
    int64_t peak_bytes;
    double bytes_per_second, bytes_per_second_error; // While at work. 0 unless it is growing or unsure.
    uint32_t node;                                   // The stack that has the most of it, or the most of its growth.
    uint32_t caller; // If the group makes two sites and their callers differ, the place that calls this one. Or 0.
    // If it is growing, or unsure after an attach: the lines at which the paths to it part, the fastest first. Or else
    // the one line that calls it.
    ht_leak_callers callers;
    ht_leak_tags tags; // If it is growing: the fastest first.
    ht_ids rows;       // If it is growing.
    uint32_t process_count;
    int64_t worker_count, growing_worker_count; // If it is growing: see struct ht_workers.
    bool is_replacement;             // Its blocks took the place of some from before the attach, or may have.
    int64_t history[HT_SITE_POINTS]; // Its live bytes, in equal spans of the time that was judged.
};

// A few late samples are all that most lines of a healthy program show.
#define HT_LEAST_NOTABLE_ERRORS 2.2

static inline bool ht_is_notably_unsure(const struct ht_site *site) {
    return site->verdict == HT_UNSURE &&
           site->bytes_per_second >= HT_LEAST_NOTABLE_ERRORS * site->bytes_per_second_error;
}

struct ht_leaks {
    bool is_judged;         // If not, the time was too short, and there are no sites.
    bool has_worked;        // Some process allocated, or used a processor.
    bool is_work_too_short; // The run was long enough, but the processes that held its memory were not.
    int64_t from_ns, to_ns;
    size_t tick_count;
    // The growing sites, the fastest first. Then the largest of the others.
    HT_VECTOR(struct ht_site) sites;
    size_t growing_count, unlisted_count;
    // Resident memory that grows although no site does. It has no place, stack or callers, and is not among `sites`.
    bool has_unexplained;
    struct ht_site unexplained;
    enum ht_part unexplained_part;                   // The part of resident memory that grew the most.
    double bytes_per_second, bytes_per_second_error; // Of all growing sites, and of what is unexplained.
    // The unsure sites that have more than a few samples, and the least at which they rose.
    size_t unsure_count;
    double unsure_bytes_per_second;
    size_t replacement_count; // The sites that were cleared, since they replace blocks from before the attach.
    bool has_unsure_replacement;
    bool has_echo; // An unsure site may only have allocated the recycled objects that a growing one keeps.
    double diffuse_bytes_per_second; // Of all other sites, if together they grow although none does alone.
};

struct ht_leak_search {
    const struct ht_stacks *stacks;
    const struct ht_selection *selection; // Its view matters only if it is a moment or the resident one.
    enum ht_grouping by;
    size_t most_others;           // Of the sites that are not growing.
    const uint32_t *suppressions; // From ht_suppressions_match, or NULL.
};

// Takes a few passes over the timeline and over the rows.
void ht_leaks_init(struct ht_leaks *leaks, const struct ht_leak_search *search);
void ht_leaks_deinit(struct ht_leaks *leaks);

#define HT_AUTO_LEAKS __attribute__((cleanup(ht_leaks_deinit)))

// In so short a time, the ordinary growth of a batch job cannot be told from a leak.
static inline bool ht_leaks_are_brief(const struct ht_leaks *leaks) {
    return leaks->to_ns - leaks->from_ns < 30 * HT_SECOND;
}
