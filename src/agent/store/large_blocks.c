#include "agent/store/large_blocks.h"

#include "agent/core/lock.h"
#include "agent/core/state.h"
#include "agent/store/ledger_file.h"
#include "base/hash.h"
#include "ledger/large_blocks.h"

enum { WAYS = 8 };

// Released in add_tier, and acquired in bucket_in.
static uint32_t tiers[HT_LARGE_BLOCK_TIERS];

static size_t tier_bytes(unsigned tier) {
    return sizeof(struct ht_ledger_large_block) * HT_FIRST_TIER_LARGE_BLOCKS << tier;
}

void ht_large_blocks_start(void) {
    memset(tiers, 0, sizeof tiers);
}

void ht_large_blocks_reset(void) {
    for (unsigned tier = 0; tier < HT_LARGE_BLOCK_TIERS && tiers[tier]; tier++) {
        memset(ht_ledger_record(tiers[tier]), 0, tier_bytes(tier));
        ht_release(ht_ledger.header->large_block_tiers[tier], tiers[tier]); // As in add_tier.
    }
}

static struct ht_ledger_large_block *bucket_in(unsigned tier, uintptr_t address) {
    uint32_t id = tier < HT_LARGE_BLOCK_TIERS ? ht_acquire(tiers[tier]) : 0;
    if (!id)
        return NULL;
    size_t bucket = ht_hash_mix(address) % ((size_t)HT_FIRST_TIER_LARGE_BLOCKS / WAYS << tier);
    return (struct ht_ledger_large_block *)ht_ledger_record(id) + bucket * WAYS;
}

static bool add_tier(unsigned tier) {
    if (!ht_lock())
        return false;
    if (!tiers[tier]) {
        ht_release(tiers[tier], ht_ledger_take_record(tier_bytes(tier), HT_ROOM_NEW_STACK));
        // Release, with the acquire in recorder/resident/scan.c: the ledger's size covers the tier.
        ht_release(ht_ledger.header->large_block_tiers[tier], tiers[tier]);
    }
    ht_unlock();
    return ht_load(tiers[tier]);
}

void ht_large_block_publish(uintptr_t address, size_t size, uint32_t row) {
    for (unsigned tier = 0; ht_agent.level && tier < HT_LARGE_BLOCK_TIERS; tier++) {
        if (!ht_load(tiers[tier]) && !add_tier(tier))
            return;
        struct ht_ledger_large_block *bucket = bucket_in(tier, address);
        for (struct ht_ledger_large_block *entry = bucket; entry < bucket + WAYS; entry++)
            if (ht_large_entry_fill(entry, (struct ht_ledger_large_block){address, size, row}))
                return;
    }
}

// A ledger is final once recording has stopped.
void ht_large_block_withdraw(uintptr_t address) {
    for (unsigned tier = 0; ht_agent.level && bucket_in(tier, address); tier++) {
        struct ht_ledger_large_block *bucket = bucket_in(tier, address);
        for (struct ht_ledger_large_block *entry = bucket; entry < bucket + WAYS; entry++) {
            if (ht_load(entry->address) == address) {
                ht_large_entry_empty(entry);
                return;
            }
        }
    }
}

void ht_large_blocks_visit(void visit(void *context, struct ht_ledger_large_block block), void *context) {
    for (unsigned tier = 0; bucket_in(tier, 0); tier++) {
        const struct ht_ledger_large_block *entries = ht_ledger_record(ht_load(tiers[tier]));
        for (size_t i = 0; i < (size_t)HT_FIRST_TIER_LARGE_BLOCKS << tier; i++) {
            struct ht_ledger_large_block block;
            if (ht_large_entry_read(&entries[i], &block))
                visit(context, block);
        }
    }
}
