#include "agent/count/block_table.h"

#include <sys/mman.h>

#include "agent/core/pages.h"
#include "agent/core/system.h"
#include "base/hash.h"

enum { WAYS = 8, FIRST_TIER_BITS = 8, TIERS = 24 };

struct bucket {
    uintptr_t addresses[WAYS];
    struct {
        uint32_t row;
        uint32_t size_low;
    } blocks[WAYS];
};

// An address has one more bit for HT_CUSTOM_TAG, and the rest of its word takes the top of the size.
#define ADDRESS_BITS (HT_ADDRESS_BITS + 1)
#define ADDRESS_MASK (((uintptr_t)1 << ADDRESS_BITS) - 1)

static struct bucket *tiers[TIERS];

static bool is_sealed; // A forked child inherits it, with the filter's protection.

bool ht_block_table_start(void) {
    memset((void *)tiers, 0, sizeof tiers);
    is_sealed = is_sealed && ht_syscall(SYS_mprotect, ht_agent.filter, sizeof ht_agent.filter, PROT_READ | PROT_WRITE);
    return !is_sealed;
}

void ht_block_table_seal(void) {
    ht_pages_clear(ht_agent.filter, sizeof ht_agent.filter);
    is_sealed = !ht_syscall(SYS_mprotect, ht_agent.filter, sizeof ht_agent.filter, PROT_READ);
}

void ht_block_table_clear(void) {
    for (unsigned tier = 0; tier < TIERS && tiers[tier]; tier++)
        ht_pages_clear(tiers[tier], sizeof(struct bucket) << (FIRST_TIER_BITS + tier));
    ht_pages_clear(ht_agent.filter, sizeof ht_agent.filter);
}

static struct bucket *bucket_in(unsigned tier, uint64_t hash) {
    // Acquire, with the exchange in add_tier.
    struct bucket *buckets = tier < TIERS ? ht_acquire(tiers[tier]) : NULL;
    // The low bits, so that the blocks that overflow one bucket spread over two in the next tier.
    return buckets ? buckets + hash % ((size_t)1 << (FIRST_TIER_BITS + tier)) : NULL;
}

static bool add_tier(unsigned tier) {
    struct bucket *none = NULL, *buckets = ht_pages_take_returnable(sizeof *buckets << (FIRST_TIER_BITS + tier));
    if (buckets)
        ht_compare_exchange(tiers[tier], &none, buckets); // The loser's pages are never touched.
    return buckets;
}

// A count that has reached its maximum stays there, since it may have missed additions.
static void count_in_filter(uintptr_t address, int change) {
    uint8_t *counter = ht_block_filter(address), count = ht_load(*counter);
    while (count != UINT8_MAX && !ht_compare_exchange(*counter, &count, (uint8_t)(count + change)))
        continue;
}

void ht_block_table_put(uintptr_t address, uint32_t row, size_t size) {
    HT_ASSERT(address && address <= ADDRESS_MASK && row);
    uint64_t hash = ht_hash_mix(address);
    uintptr_t word = (address & ADDRESS_MASK) | size >> 32 << ADDRESS_BITS;
    for (unsigned tier = 0; tier < TIERS; tier++) {
        if (!bucket_in(tier, hash) && !add_tier(tier))
            return;
        struct bucket *bucket = bucket_in(tier, hash);
        for (size_t way = 0; way < WAYS; way++) {
            uintptr_t empty = 0;
            if (ht_load(bucket->addresses[way]) || !ht_compare_exchange(bucket->addresses[way], &empty, word))
                continue;
            bucket->blocks[way].row = row;
            bucket->blocks[way].size_low = (uint32_t)size;
            count_in_filter(address, 1);
            return;
        }
    }
}

uint32_t ht_block_table_find(uintptr_t address, size_t *size, bool takes) {
    uint64_t hash = ht_hash_mix(address);
    for (unsigned tier = 0; address && bucket_in(tier, hash); tier++) {
        struct bucket *bucket = bucket_in(tier, hash);
        for (size_t way = 0; way < WAYS; way++) {
            uintptr_t word = ht_load(bucket->addresses[way]);
            if ((word ^ address) & ADDRESS_MASK)
                continue;
            uint32_t row = bucket->blocks[way].row;
            *size = word >> ADDRESS_BITS << 32 | bucket->blocks[way].size_low;
            if (!takes)
                return row;
            // Release, with the exchange in ht_block_table_put: we have read the entry before its next user writes it.
            ht_release(bucket->addresses[way], 0);
            count_in_filter(address, -1);
            return row;
        }
    }
    return 0;
}

void ht_block_table_sample(void visit(void *context, uintptr_t address, size_t size, uint32_t row), void *context) {
    for (unsigned tier = 0; bucket_in(tier, 0); tier++) {
        const struct bucket *first = bucket_in(tier, 0);
        for (const struct bucket *bucket = first; bucket < first + ((size_t)1 << (FIRST_TIER_BITS + tier)); bucket++) {
            for (size_t way = 0; way < WAYS; way++) {
                uintptr_t word = ht_load(bucket->addresses[way]);
                uint32_t row = word ? ht_load(bucket->blocks[way].row) : 0;
                if (row)
                    visit(context, word & ADDRESS_MASK,
                          word >> ADDRESS_BITS << 32 | ht_load(bucket->blocks[way].size_low), row);
            }
        }
    }
}
