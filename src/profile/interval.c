#include "profile/interval.h"

#include "profile/balance.h"

// Thinning moves steps and changes to later ticks, so a window of time would count some twice. Sums stay as they are.
static void take_growth(struct ht_interval *interval, enum ht_metric metric) {
    for (size_t row = 0; row < interval->values[metric].count; row++) {
        struct ht_tally *value = &interval->values[metric].items[row], sum = *value;
        *value = ht_tally_minus(sum, interval->so_far[metric].items[row]);
        interval->so_far[metric].items[row] = sum;
    }
}

static void take_metric(struct ht_interval *interval, const struct ht_capture *capture, enum ht_metric metric) {
    static const enum ht_view views[HT_METRIC_COUNT] = {HT_VIEW_ALLOCATED, HT_VIEW_END, HT_VIEW_CPU, HT_VIEW_WALL};
    if (ht_view_lack(capture, views[metric]))
        return;
    ht_vector_resize(&interval->values[metric], capture->rows.count);
    struct ht_tally *values = interval->values[metric].items;
    if (metric == HT_METRIC_ALLOCATED) {
        // Not from the view, whose balancing shares out the whole run anew each time.
        for (size_t row = 0; row < capture->rows.count; row++)
            values[row] = capture->rows.items[row].total;
    } else {
        HT_AUTO_PROFILE struct ht_profile profile;
        ht_profile_init(&profile, capture, &(struct ht_selection){0}, views[metric]);
        memcpy(values, profile.values, capture->rows.count * sizeof *values);
    }
    if (metric == HT_METRIC_LIVE)
        return;
    ht_vector_resize(&interval->so_far[metric], capture->rows.count);
    take_growth(interval, metric);
    if (metric == HT_METRIC_ALLOCATED && ht_capture_run(capture)->level == HT_LEVEL_COUNT)
        ht_balance_samples(capture, values);
    ht_vector_each (value, &interval->values[metric])
        *value = (struct ht_tally){ht_max(value->value, 0), ht_max(value->count, 0)};
}

void ht_interval_advance(struct ht_interval *interval, const struct ht_capture *capture) {
    interval->start_ns = interval->end_ns;
    interval->end_ns = ht_capture_run(capture)->duration_ns;
    for (enum ht_metric metric = 0; metric < HT_METRIC_COUNT; metric++)
        take_metric(interval, capture, metric);
}

void ht_interval_renumber(struct ht_interval *interval, const uint32_t *row_ids) {
    for (enum ht_metric metric = 0; metric < HT_METRIC_COUNT; metric++) {
        // No row's id rises, so each sum can move down in place.
        struct ht_tally *sums = interval->so_far[metric].items;
        for (size_t row = 1; row < interval->so_far[metric].count; row++) {
            HT_ASSERT(row_ids[row] <= row);
            struct ht_tally sum = sums[row];
            sums[row] = (struct ht_tally){0};
            sums[row_ids[row]] = ht_tally_plus(sums[row_ids[row]], sum);
        }
    }
}

void ht_interval_deinit(struct ht_interval *interval) {
    for (enum ht_metric metric = 0; metric < HT_METRIC_COUNT; metric++)
        ht_vectors_free(&interval->values[metric], &interval->so_far[metric]);
}
