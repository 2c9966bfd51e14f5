// What a test needs in order to link the agent's lowest layers alone. Include it once.
#pragma once

#include "agent/core/pages.h"
#include "agent/core/state.h"
#include "base/hash.h"
#include "unit.h"

bool ht_upcall_give_back(__attribute__((unused)) int64_t least_bytes) {
    return false;
}

static struct ht_ledger_header header;
static uint64_t draws;

// The same series in every run.
static uint64_t random_below(uint64_t limit) {
    return ht_hash_mix(++draws * HT_GOLDEN_RATIO) % limit;
}

static int start_agent(__attribute__((unused)) void **state) {
    ht_ledger.header = &header;
    ht_set_guard(true);
    ht_pages_start();
    return 0;
}

void ht_upcall_heap_grew(__attribute__((unused)) size_t block_bytes) {
}
