#include "profile/balance.h"

// What is yet to be shared out in one stratum, and among how much.
struct remainder {
    struct ht_tally exact, sampled;
    uint32_t balancing_row;
};

static bool is_sample(const struct ht_row *row, struct ht_tally value) {
    return ht_row_is_sampled(row) && value.bytes > 0 && value.blocks > 0;
}

// Each portion comes out of what is left, so the last takes up the rounding.
static int64_t take_portion(int64_t part, int64_t *whole, int64_t *amount) {
    int64_t portion = part < *whole ? (int64_t)((__int128)*amount * part / *whole) : *amount;
    *whole = ht_minus(*whole, part);
    *amount -= portion;
    return portion;
}

void ht_balance_samples(const struct ht_capture *capture, struct ht_tally *values) {
    size_t count = capture->images.count * HT_STRATA_PER_IMAGE;
    ht_auto_free struct remainder *strata = ht_new(struct remainder, count);
    for (uint32_t id = 1; id < capture->rows.count; id++) {
        const struct ht_row *row = &capture->rows.items[id];
        struct remainder *left = &strata[ht_stratum_of(row)];
        if (!row->size_class || ht_tally_is_zero(values[id]))
            continue;
        left->exact = ht_tally_plus(left->exact, values[id]);
        if (ht_row_is_balancing(row))
            left->balancing_row = id;
        if (is_sample(row, values[id]))
            left->sampled = ht_tally_plus(left->sampled, values[id]);
        else
            values[id] = (struct ht_tally){0};
    }
    for (uint32_t id = 1; id < capture->rows.count; id++) {
        const struct ht_row *row = &capture->rows.items[id];
        struct remainder *left = &strata[ht_stratum_of(row)];
        if (is_sample(row, values[id]))
            values[id] = (struct ht_tally){take_portion(values[id].bytes, &left->sampled.bytes, &left->exact.bytes),
                                           take_portion(values[id].blocks, &left->sampled.blocks, &left->exact.blocks)};
    }
    for (const struct remainder *left = strata; left < strata + count; left++)
        if (left->balancing_row)
            values[left->balancing_row] = left->exact;
}

bool ht_needs_balancing(const struct ht_capture *capture) {
    ht_vector_each (row, &capture->rows)
        if (ht_row_is_balancing(row))
            return true;
    return false;
}
