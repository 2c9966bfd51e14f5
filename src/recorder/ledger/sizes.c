#include "recorder/ledger/sizes.h"

void ht_ledger_sizes_read(struct ht_size_bins *bins, const struct ht_ledger_rows *rows) {
    const struct ht_ledger_memory *memory = rows->stacks.memory;
    struct ht_ledger_sizes sum = memory->header->spare_sizes, part = {.next = ht_acquire(memory->header->sizes)};
    for (size_t read = 0; part.next; read++) {
        // A record that is newer than our view of the ledger leads to all the others, so this tick goes without.
        if (read == 2 * (size_t)HT_LEDGER_SLOTS ||
            !ht_ledger_copy(memory, (uint64_t)(uint32_t)part.next * HT_LEDGER_WORD, &part, sizeof part))
            return;
        for (size_t size = 0; size < HT_SMALL_SIZES; size++)
            sum.small_counts[size] = ht_plus(sum.small_counts[size], part.small_counts[size]);
        for (size_t power = 0; power < HT_SIZE_POWERS; power++)
            sum.bins[power] = ht_tally_plus(sum.bins[power], part.bins[power]);
    }
    for (size_t size = 0; size < HT_SMALL_SIZES; size++) {
        uint64_t count = (uint64_t)sum.small_counts[size];
        struct ht_tally *bin = &sum.bins[ht_size_power(size)];
        *bin = ht_tally_plus(*bin, (struct ht_tally){(int64_t)(count * size), (int64_t)(count * HT_ONE_BLOCK)});
    }
    struct ht_capture *capture = rows->pending->capture;
    for (uint32_t power = 0; power < HT_SIZE_POWERS; power++) {
        uint32_t *id = &bins->ids[power];
        if (ht_tally_equals(sum.bins[power], capture->size_bins.items[*id].allocated))
            continue;
        *id = *id ? *id : (uint32_t)ht_vector_push(&capture->size_bins, (struct ht_size_bin){rows->image, power});
        capture->size_bins.items[*id].allocated = sum.bins[power];
        ht_writer_touch(rows->pending->writer, HT_TABLE_SIZE_BINS, *id);
    }
}
