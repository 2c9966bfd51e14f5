// Follows each row's value in the resident view from one RSS scan to the next, as take_resident in profile/profile.c
// would find it at each.
#pragma once

#include "capture/capture.h"

// Takes the change in one row's value.
typedef void ht_resident_listener(void *context, uint32_t row, struct ht_tally change);

struct ht_resident_rows {
    const struct ht_capture *capture;
    ht_resident_listener *listen;
    void *context;
    struct ht_resident_row *rows;
    struct ht_resident_image *images;
    ht_ids unscanned; // Images with changes, and no RSS scan yet. They are taken at those of the others.
    ht_ids leavers;   // The images that leave early, the last first.
    size_t next_scan, next_step;
};

void ht_resident_rows_init(struct ht_resident_rows *rows, const struct ht_capture *capture,
                           ht_resident_listener *listen, void *context);
void ht_resident_rows_deinit(struct ht_resident_rows *rows);

void ht_resident_rows_change(struct ht_resident_rows *rows, uint32_t row, struct ht_tally live);

// Takes the RSS scans until then. The changes of all ticks until then, and of no later one, must have been given.
void ht_resident_rows_advance(struct ht_resident_rows *rows, int64_t time_ns);
