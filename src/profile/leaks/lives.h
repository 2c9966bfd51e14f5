// When each image was there, and when it was at work. Growth is measured against that work.
#pragma once

#include "profile/profile.h"

// A shorter time is all start-up, and fewer ticks have no shape.
#define HT_LEAST_JUDGED_NS (3 * HT_SECOND / 2)
enum { HT_LEAST_JUDGED_TICKS = 12 };

// In CPU time. A process that runs flat out for longer may be doing its real work.
#define HT_LONGEST_START_UP_S 2.0

// What a process did in some time.
struct ht_effort {
    double seconds;
    double work_s;            // The seconds, without idle stretches and with a long start-up shortened.
    double cpu_s, work_cpu_s; // In all, and outside idle stretches.
    double allocated_bytes, kept_bytes, allocated_blocks, kept_blocks;
};

static inline struct ht_effort ht_effort_plus(struct ht_effort sum, struct ht_effort effort, double share) {
    return (struct ht_effort){sum.seconds + share * effort.seconds,
                              sum.work_s + share * effort.work_s,
                              sum.cpu_s + share * effort.cpu_s,
                              sum.work_cpu_s + share * effort.work_cpu_s,
                              sum.allocated_bytes + share * effort.allocated_bytes,
                              sum.kept_bytes + share * effort.kept_bytes,
                              sum.allocated_blocks + share * effort.allocated_blocks,
                              sum.kept_blocks + share * effort.kept_blocks};
}

static inline double ht_temporary_bytes(struct ht_effort effort) {
    return effort.allocated_bytes - fmax(effort.kept_bytes, 0);
}

// The part of an image's life that is judged: within the window, and before it began to shut down.
struct ht_life {
    int64_t from_ns, to_ns;
    int64_t closing_ns;  // INT64_MAX if it has not begun to shut down.
    int64_t start_up_ns; // Until when it ran flat out from its start.
    // The lives that it stands for, which are several in a fold. 0 if it is too short to be judged by itself.
    int64_t count;
    double work_s;         // Of one such life.
    uint32_t curve_points; // Not 0 if its history is in this many points of its life curves, and not in the ticks.
    uint64_t command_hash; // A fold and a merged run have their own copies of a command.
    bool is_fork;          // It runs the command of a process that lived much longer.
    bool is_python;
    size_t first_bin, bin_count;
};

struct ht_lives {
    const struct ht_capture *capture;
    int64_t from_ns, to_ns; // Of the window.
    size_t tick_count;      // Within the window.
    struct ht_life *items;  // For each image.
    // A process that uses this share of a processor never waits. It is lower if the machine was busy.
    double flat_out_share;
    // For each life, its effort up to each edge of `bin_count` equal spans of time.
    HT_VECTOR(struct ht_effort) bins;
};

// The window ends at the selection's moment, or with the selection's own window.
void ht_lives_init(struct ht_lives *lives, const struct ht_capture *capture, const struct ht_selection *selection);
void ht_lives_deinit(struct ht_lives *lives);

static inline double ht_life_seconds(const struct ht_life *life) {
    return ht_seconds(life->to_ns - life->from_ns);
}

// Fills the bins, `start_up_ns` and `work_s`. It is part of ht_lives_init.
void ht_measure_work(struct ht_lives *lives);

// All zeros but the times if the capture has no CPU times.
struct ht_effort ht_effort_between(const struct ht_lives *lives, const struct ht_life *life, int64_t from_ns,
                                   int64_t to_ns);

// The share of a life's work that was done by a time, and the earliest time by which a share was done.
double ht_work_done_by(const struct ht_lives *lives, const struct ht_life *life, int64_t time_ns);
int64_t ht_time_of_work(const struct ht_lives *lives, const struct ht_life *life, double share);
