#include "capture/timeline.h"

#include <math.h>

#include "base/clock.h"

// Whole numbers of blocks are the usual case, and take ten bits fewer this way.
static void put_tally(ht_buffer *out, struct ht_tally tally) {
    ht_put_signed(out, tally.bytes);
    int64_t blocks = tally.blocks % HT_ONE_BLOCK ? tally.blocks : tally.blocks / HT_ONE_BLOCK;
    ht_put_signed(out, ht_plus(ht_plus(blocks, blocks), tally.blocks % HT_ONE_BLOCK != 0));
}

static struct ht_tally get_tally(struct ht_cursor *cursor) {
    int64_t bytes = ht_get_signed(cursor), blocks = ht_get_signed(cursor);
    return (struct ht_tally){bytes, blocks & 1 ? blocks >> 1 : (int64_t)((uint64_t)blocks * (HT_ONE_BLOCK / 2))};
}

static int by_row(const void *a, const void *b) {
    return ht_order(((const struct ht_change *)a)->row, ((const struct ht_change *)b)->row);
}

void ht_put_changes(ht_buffer *out, ht_changes *changes) {
    for (size_t i = 1; i < changes->count; i++) {
        if (changes->items[i].row < changes->items[i - 1].row) {
            ht_vector_sort(changes, by_row);
            break;
        }
    }
    uint32_t last_row = 0;
    ht_vector_each (change, changes) {
        if (ht_tally_is_zero(change->live) && ht_tally_is_zero(change->total))
            continue;
        HT_ASSERT(change->row > last_row);
        ht_put_varint(out, change->row - last_row);
        put_tally(out, change->live);
        put_tally(out, change->total);
        last_row = change->row;
    }
}

static void apply(struct ht_capture *capture, const struct ht_change *change) {
    struct ht_row *row = &capture->rows.items[change->row];
    row->live = ht_tally_plus(row->live, change->live);
    row->total = ht_tally_plus(row->total, change->total);
}

void ht_timeline_add_tick(struct ht_capture *capture, struct ht_usage usage, ht_changes *changes) {
    ht_put_changes(&capture->changes, changes);
    ht_vector_each (change, changes)
        apply(capture, change);
    ht_vector_push(&capture->ticks, (struct ht_tick){usage, capture->changes.count});
}

static int by_series_and_row(const void *a, const void *b) {
    const struct ht_step *first = a, *second = b;
    return ht_order(first->series, second->series) ?: ht_order(first->row, second->row);
}

size_t ht_sum_steps(struct ht_step *steps, size_t count, int64_t time_ns, struct ht_step *sums) {
    qsort(steps, count, sizeof *steps, by_series_and_row);
    size_t kept = 0;
    for (size_t i = 0; i < count;) {
        struct ht_step sum = steps[i++];
        while (i < count && !by_series_and_row(&sum, &steps[i]))
            sum.change = ht_tally_plus(sum.change, steps[i++].change);
        sum.time_ns = time_ns;
        if (!ht_tally_is_zero(sum.change))
            sums[kept++] = sum;
    }
    return kept;
}

void ht_timeline_add_steps(struct ht_capture *capture, struct ht_step *steps, size_t count) {
    if (!count)
        return;
    ht_vector_reserve(&capture->steps, capture->steps.count + count);
    int64_t time_ns = ht_last_usage(capture).time_ns;
    capture->steps.count += ht_sum_steps(steps, count, time_ns, capture->steps.items + capture->steps.count);
}

struct ht_change_cursor ht_timeline_changes(const struct ht_capture *capture, size_t tick) {
    const uint8_t *bytes = capture->changes.items;
    size_t start = tick ? capture->ticks.items[tick - 1].changes_end : 0;
    return (struct ht_change_cursor){.bytes = {bytes + start, bytes + capture->ticks.items[tick].changes_end}};
}

bool ht_timeline_next(struct ht_change_cursor *cursor) {
    if (!ht_cursor_left(&cursor->bytes))
        return false;
    cursor->change.row += (uint32_t)ht_get_varint(&cursor->bytes);
    cursor->change.live = get_tally(&cursor->bytes);
    cursor->change.total = get_tally(&cursor->bytes);
    return true;
}

bool ht_timeline_restore_tick(struct ht_capture *capture, struct ht_usage usage, struct ht_cursor changes) {
    struct ht_change_cursor at = {.bytes = changes};
    for (uint32_t last_row = 0; ht_timeline_next(&at); last_row = at.change.row) {
        if (at.bytes.overran || at.change.row <= last_row || at.change.row >= capture->rows.count)
            return false;
        apply(capture, &at.change);
    }
    ht_put_bytes(&capture->changes, changes.next, ht_cursor_left(&changes));
    ht_vector_push(&capture->ticks, (struct ht_tick){usage, capture->changes.count});
    return true;
}

size_t ht_ticks_worth_keeping(const struct ht_capture *capture) {
    return (size_t)(200 * pow(1.5, log10(ht_max(ht_seconds(ht_capture_run(capture)->duration_ns) / 10, 1))));
}

static void copy_summed_steps(struct ht_capture *copy, const struct ht_capture *capture, int64_t time_ns) {
    struct ht_tally *sums[HT_SERIES_COUNT] = {0};
    ht_vector_each (step, &capture->steps) {
        if (!step->row || step->series >= HT_SERIES_COUNT)
            continue;
        struct ht_tally **rows = &sums[step->series];
        *rows = *rows ? *rows : ht_new(struct ht_tally, capture->rows.count);
        (*rows)[step->row] = ht_tally_plus((*rows)[step->row], step->change);
    }
    for (enum ht_series series = 0; series < HT_SERIES_COUNT; series++) {
        for (uint32_t row = 1; sums[series] && row < capture->rows.count; row++)
            if (!ht_tally_is_zero(sums[series][row]))
                ht_vector_push(&copy->steps, (struct ht_step){time_ns, series, row, sums[series][row]});
        free(sums[series]);
    }
}

void ht_timeline_copy_summed(struct ht_capture *copy, const struct ht_capture *capture) {
    ht_capture_copy(copy, capture, false);
    if (capture->ticks.count == 1)
        return;
    struct ht_usage usage = {0};
    ht_vector_each (tick, &capture->ticks)
        usage = ht_usage_merged(usage, tick->usage);
    ht_auto_vector ht_changes changes = {0};
    for (uint32_t id = 1; id < capture->rows.count; id++)
        ht_vector_push(&changes, (struct ht_change){id, capture->rows.items[id].live, capture->rows.items[id].total});
    ht_put_changes(&copy->changes, &changes);
    ht_vector_push(&copy->ticks, (struct ht_tick){usage, copy->changes.count});
    copy_summed_steps(copy, capture, usage.time_ns);
}

size_t ht_timeline_bytes(const struct ht_capture *capture) {
    return capture->changes.count + capture->ticks.count * sizeof(struct ht_tick) +
           capture->readings.count * sizeof(struct ht_reading) + capture->steps.count * sizeof(struct ht_step) +
           capture->scans.count * sizeof(struct ht_rss_scan);
}

static int last_to_leave_first(const void *a, const void *b, void *images) {
    const struct ht_image *all = images;
    return ht_order(all[*(const uint32_t *)b].end_ns, all[*(const uint32_t *)a].end_ns);
}

ht_ids ht_early_leavers(const struct ht_capture *capture) {
    ht_ids leavers = {0};
    ht_vector_reserve(&leavers, 1);
    for (uint32_t image = 1; image < capture->images.count; image++)
        if (capture->images.items[image].left_early)
            ht_vector_push(&leavers, image);
    qsort_r(leavers.items, leavers.count, sizeof *leavers.items, last_to_leave_first, capture->images.items);
    return leavers;
}
