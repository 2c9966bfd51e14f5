// Follows the RSS scans through time. An image's latest one stands for it until it has another, or leaves.
#pragma once

#include "capture/capture.h"

int64_t ht_rss_scan_bytes(const struct ht_rss_scan *scan);

// For ranking RSS scans. Pages often stay resident after their blocks are freed, and of two RSS scans that are nearly
// level, the one with more heap shows who needed them.
int64_t ht_rss_scan_fullness(const struct ht_rss_scan *scan);

struct ht_rss_scan_sweep {
    const struct ht_capture *capture;
    const bool *has_image; // NULL for every image.
    int64_t time_ns;
    ht_ids standing; // RSS scans.
    size_t next;
    uint32_t *places; // For each image, its index in `standing` plus 1.
};

void ht_rss_scan_sweep_init(struct ht_rss_scan_sweep *sweep, const struct ht_capture *capture, const bool *has_image);
void ht_rss_scan_sweep_deinit(struct ht_rss_scan_sweep *sweep);

// Moves on to the next time at which one of the images has an RSS scan, unless that is after `limit_ns`.
bool ht_rss_scan_sweep_next(struct ht_rss_scan_sweep *sweep, int64_t limit_ns);

// Leaves out the images that had gone by this time.
void ht_rss_scan_sweep_drop_gone(struct ht_rss_scan_sweep *sweep, int64_t time_ns);

// The standing RSS scans as one, of the latest one's time, in which shared pages are counted once. The parts add up to
// no more than the kernel said of the tree at that time.
struct ht_rss_scan ht_rss_scan_sweep_sum(const struct ht_rss_scan_sweep *sweep);

// Of the standing RSS scans together.
int64_t ht_rss_scan_sweep_fullness(const struct ht_rss_scan_sweep *sweep);

// The time in this window at which the images had the most resident, or 0 if they have no RSS scan in it.
int64_t ht_fullest_rss_scan_ns(const struct ht_capture *capture, const bool *has_image, int64_t from_ns, int64_t to_ns);

// Gives each image from `first_fold` on the sum of those that `new_images` moves into it, and drops their RSS scans.
void ht_fold_rss_scans(struct ht_capture *capture, const uint32_t *new_images, size_t first_fold);
