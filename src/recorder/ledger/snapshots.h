// Adds a snapshot's holders to the capture.
#pragma once

#include "holders/tree.h"
#include "recorder/ledger/rows.h"

// `when` has the image, the reason, the time, the pause and the unseen bytes. `rows` is of the ledger that the graph's
// samples name, or NULL. Once there are very many snapshots, some of the earlier ones are dropped.
void ht_add_snapshot(struct ht_interner *interner, struct ht_ledger_rows *rows, const struct ht_holder_tree *tree,
                     struct ht_snapshot when);
