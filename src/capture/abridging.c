#include "capture/abridging.h"

#include <math.h>

#include "base/map.h"
#include "capture/folding.h"
#include "capture/process_ranks.h"
#include "capture/snapshots.h"

static bool keeps_only_totals(struct ht_detail detail) {
    return detail.least_share > 1;
}

static void fold_lightest(struct ht_capture *capture, struct ht_detail detail, const struct ht_pins *pins) {
    enum { MOST_FOLDS = 24, SHARES_PER_PROCESS = 16 };
    size_t most = (size_t)(1 / ((double)SHARES_PER_PROCESS * fmax(detail.least_share, 1e-9))), folds = 0, marked = 0;
    ht_auto_free bool *is_marked = ht_new(bool, capture->processes.count);
    for (size_t id = ht_max(pins->processes, 1); id < capture->processes.count; id++) {
        is_marked[id] = id != ht_capture_run(capture)->first_process;
        marked += is_marked[id];
        folds += is_marked[id] && capture->processes.items[id].folded_count;
    }
    ht_auto_vector ht_ids ranked = ht_rank_processes(capture, is_marked);
    size_t kept = 0, kept_ended = 0;
    ht_vector_each (id, &ranked) {
        bool has_ended = capture->processes.items[*id].end_ns;
        is_marked[*id] = kept > most || (has_ended && kept_ended >= detail.most_ended) || keeps_only_totals(detail);
        kept += !is_marked[*id];
        kept_ended += !is_marked[*id] && has_ended;
    }
    size_t most_folds = keeps_only_totals(detail) ? 0 : ht_min(most + 1, (size_t)MOST_FOLDS);
    bool saves_processes = marked - kept > 1 && (marked - kept > folds || folds > most_folds);
    if (!saves_processes && ht_mark_old_images(capture, most_folds, pins, NULL) <= 1)
        return;
    if (!saves_processes)
        memset(is_marked, false, capture->processes.count);
    // There are hundreds of ways to end, and each would have a fold.
    for (size_t id = 1; keeps_only_totals(detail) && id < capture->processes.count; id++)
        if (is_marked[id])
            capture->processes.items[id].ending = capture->processes.items[id].code = 0;
    HT_AUTO_RENUMBERING struct ht_renumbering renumbering = {0};
    ht_fold_processes(capture, is_marked, most_folds, pins, &renumbering);
}

// Raises each row's weight to its share of `values`, times `worth`.
static void weigh(double *weights, const double *values, size_t count, double worth) {
    double sum = 0;
    for (size_t id = 1; id < count; id++)
        sum += fabs(values[id]);
    for (size_t id = 1; sum > 0 && id < count; id++)
        weights[id] = ht_max(weights[id], worth * fabs(values[id]) / sum);
}

// For each row, its greatest share of any view. The peak counts for most. The caller frees it.
static double *row_weights(const struct ht_capture *capture) {
    static const size_t tallies[] = {offsetof(struct ht_row, tree_peak), offsetof(struct ht_row, peak),
                                     offsetof(struct ht_row, end), offsetof(struct ht_row, live),
                                     offsetof(struct ht_row, total)};
    size_t count = capture->rows.count;
    double *weights = ht_new(double, count);
    ht_auto_free double *values = ht_new(double, count);
    for (size_t i = 0; i < HT_COUNT(tallies); i++) {
        for (size_t id = 1; id < count; id++)
            values[id] =
                (double)((const struct ht_tally *)((const char *)&capture->rows.items[id] + tallies[i]))->bytes;
        weigh(weights, values, count, i ? 0.5 : 1);
    }
    for (enum ht_series series = 0; series < HT_SERIES_COUNT; series++) {
        memset(values, 0, count * sizeof *values);
        ht_vector_each (step, &capture->steps)
            values[step->row] += step->series == series ? (double)step->change.value : 0;
        weigh(weights, values, count, series == HT_SERIES_UNTOUCHED || series == HT_SERIES_TEMPORARY ? 0.1 : 0.5);
    }
    return weights;
}

static uint32_t add_marker_frame(struct ht_capture *capture) {
    struct ht_symbol symbol = {.function = ht_capture_add_string(capture, HT_OTHER_STACKS, SIZE_MAX)};
    struct ht_frame frame = {HT_FRAME_MARKER, (uint32_t)ht_vector_push(&capture->symbols, symbol)};
    return (uint32_t)ht_vector_push(&capture->frames, frame);
}

static void cut_stack(struct ht_capture *capture, uint32_t *node, uint32_t caller, uint32_t *markers, uint32_t frame) {
    if (caller == *node)
        return;
    if (!markers[caller])
        markers[caller] = (uint32_t)ht_vector_push(&capture->nodes, (struct ht_node){caller, frame});
    *node = markers[caller];
}

static void cut_stacks(struct ht_capture *capture, const double *weights, struct ht_detail detail) {
    size_t count = capture->nodes.count;
    ht_auto_free double *sums = ht_new(double, count);
    for (size_t id = 1; id < capture->rows.count; id++)
        sums[capture->rows.items[id].node] += weights[id];
    for (size_t node = count - 1; node; node--)
        sums[capture->nodes.items[node].parent] += sums[node];
    // For each node, itself or its deepest caller that stays; and for each of those, the marker under it.
    ht_auto_free uint32_t *kept = ht_new(uint32_t, count), *markers = ht_new(uint32_t, count);
    for (uint32_t node = 1; node < count; node++) {
        bool stays = sums[node] >= detail.least_share && !keeps_only_totals(detail) &&
                     !ht_node_is_marker(capture, node, HT_OTHER_STACKS);
        kept[node] = stays ? node : kept[capture->nodes.items[node].parent];
    }
    uint32_t frame = add_marker_frame(capture);
    ht_vector_each (row, &capture->rows)
        if (!ht_row_is_balancing(row))
            cut_stack(capture, &row->node, kept[row->node], markers, frame);
    ht_vector_each (stack, &capture->holder_stacks)
        cut_stack(capture, &stack->node, kept[stack->node], markers, frame);
}

static void merge_threads(struct ht_capture *capture, const double *weights, struct ht_detail detail,
                          const struct ht_pins *pins) {
    size_t count = capture->threads.count;
    ht_auto_free double *sums = ht_new(double, count);
    for (size_t id = 1; id < capture->rows.count; id++)
        sums[capture->rows.items[id].thread] += weights[id];
    ht_auto_free uint32_t *others = ht_new(uint32_t, capture->images.count);
    struct ht_capture_thread other = {ht_capture_add_string(capture, HT_OTHER_THREADS, SIZE_MAX)};
    for (size_t id = ht_max(pins->rows, 1); id < capture->rows.count; id++) {
        struct ht_row *row = &capture->rows.items[id];
        const char *name = ht_capture_string(capture, capture->threads.items[row->thread].name);
        if (sums[row->thread] >= detail.least_share && !keeps_only_totals(detail) &&
            strcmp(name, HT_OTHER_THREADS) != 0)
            continue;
        if (!others[row->image])
            others[row->image] = (uint32_t)ht_vector_push(&capture->threads, other);
        row->thread = others[row->image];
    }
}

static void shorten_strings(struct ht_capture *capture, size_t longest) {
    static const char ellipsis[] = "...";
    ht_vector_each (start, &capture->strings) {
        char *string = (char *)capture->text.items + *start;
        if (strnlen(string, longest + 1) <= longest)
            continue;
        size_t length = longest - strlen(ellipsis);
        while (length && (string[length] & 0xc0) == 0x80) // Not within a character.
            length--;
        memcpy(string + length, ellipsis, sizeof ellipsis);
    }
}

void ht_abridge(struct ht_capture *capture, struct ht_detail detail, const struct ht_pins *pins) {
    enum { WARNINGS_BESIDE_TOTALS = 2 };
    fold_lightest(capture, detail, pins);
    HT_AUTO_RENUMBERING struct ht_renumbering renumbering = {0};
    if (detail.least_share > 0) {
        ht_abridge_snapshots(capture, detail.least_share);
        ht_auto_free double *weights = row_weights(capture);
        cut_stacks(capture, weights, detail);
        merge_threads(capture, weights, detail, pins);
        ht_sum_equal_rows(capture, pins->rows, NULL, &renumbering);
    }
    if (keeps_only_totals(detail)) {
        capture->life_curves.count = 1;
        ht_vector_each (image, &capture->images)
            image->life_count = image->lived_ns = 0;
        capture->warnings.count = ht_min(capture->warnings.count, (size_t)WARNINGS_BESIDE_TOTALS + 1);
    }
    ht_drop_unreferenced(capture, HT_TABLE_THREADS, pins->threads, &renumbering);
    ht_drop_unreferenced(capture, HT_TABLE_NODES, 1, &renumbering);
    ht_drop_unreferenced(capture, HT_TABLE_FRAMES, 1, &renumbering);
    ht_drop_unreferenced(capture, HT_TABLE_SYMBOLS, 1, &renumbering);
    shorten_strings(capture, detail.longest_string);
    ht_drop_unreferenced_strings(capture, NULL, &renumbering);
}
