// Gives lines to the resident memory that is no heap: thread stacks, shared memory and pages copied on write.
#pragma once

#include "recorder/ledger/reader.h"
#include "recorder/resident/regions.h"

typedef HT_VECTOR(struct ht_ledger_large_block) ht_large_blocks;

// Part of an RSS scan. `blocks` are sorted and have the capture's rows, and `labels` are as the ledger has them.
// Fills `scan`, and returns how much of the `unexplained_bytes` is copies.
int64_t ht_lines_find(struct ht_ledger_reader *reader, struct ht_regions *regions, const ht_large_blocks *blocks,
                      const ht_large_blocks *labels, int64_t unexplained_bytes, struct ht_beside_scan *scan);

// Before a tick is committed: brings every image's rows up to date with the latest RSS scans.
void ht_lines_update(const ht_ledger_readers *readers);
