// Keeps an image's histogram of sizes in step with its ledger.
#pragma once

#include "recorder/ledger/rows.h"

struct ht_size_bins {
    uint32_t ids[HT_SIZE_POWERS]; // In the capture; 0 while a bin is empty.
};

void ht_ledger_sizes_read(struct ht_size_bins *bins, const struct ht_ledger_rows *rows);
