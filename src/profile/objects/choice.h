// Which of a capture's snapshots a selection means.
#pragma once

#include "profile/selection.h"

static inline bool ht_has_snapshots(const struct ht_capture *capture) {
    return capture->snapshots.count > 1;
}

// Each selected process offers one: its last for the end, the nearest for a moment, and otherwise its largest. Returns
// the largest of those, or 0 if there is none.
uint32_t ht_choose_snapshot(const struct ht_capture *capture, const struct ht_selection *selection);

static inline const struct ht_process *ht_snapshot_owner(const struct ht_capture *capture, uint32_t snapshot) {
    return ht_image_process(capture, capture->snapshots.items[snapshot].image);
}
