#include "agent/count/churn.h"

#include "agent/core/lock.h"

enum { SPARE_SIZES = offsetof(struct ht_ledger_header, spare_sizes) / HT_LEDGER_WORD };

static void link_sizes(uint32_t id) {
    ((struct ht_ledger_sizes *)ht_ledger_record(id))->next = ht_ledger.header->sizes;
    // Release, with the acquire in recorder/ledger/sizes.c: the record's link is there.
    ht_release(ht_ledger.header->sizes, id);
}

static HT_COLD uint32_t create_sizes(struct ht_thread *thread) {
    if (!ht_lock())
        return SPARE_SIZES;
    uint32_t id = ht_ledger_take_record(sizeof(struct ht_ledger_sizes), HT_ROOM_NEW_STACK);
    if (id)
        link_sizes(id);
    ht_unlock();
    return thread->sizes = id ? id : SPARE_SIZES;
}

void ht_churn_add_to_bin(struct ht_thread *thread, size_t size, struct ht_tally weight) {
    struct ht_ledger_sizes *sizes = ht_ledger_record(thread->sizes ? thread->sizes : create_sizes(thread));
    struct ht_tally *bin = &sizes->bins[ht_size_power(size)];
    *bin = ht_tally_plus(*bin, weight);
}

void ht_churn_reset(void) {
    for (struct ht_thread *thread = ht_threads(); thread; thread = thread->next) {
        thread->last_block = 0;
        if (thread->sizes && thread->sizes != SPARE_SIZES) {
            memset(ht_ledger_record(thread->sizes), 0, sizeof(struct ht_ledger_sizes));
            link_sizes(thread->sizes);
        }
    }
}
