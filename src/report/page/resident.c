#include "report/page/resident.h"

#include "capture/timeline.h"

struct ht_resident_row {
    struct ht_tally live, scanned, stepped, told;
    uint32_t next, next_changed; // In its image's lists.
    bool has_changed;
};

struct ht_resident_image {
    uint32_t first, first_changed;
    bool was_scanned, has_left;
};

void ht_resident_rows_init(struct ht_resident_rows *rows, const struct ht_capture *capture,
                           ht_resident_listener *listen, void *context) {
    *rows = (struct ht_resident_rows){capture,
                                      listen,
                                      context,
                                      ht_new(struct ht_resident_row, capture->rows.count),
                                      ht_new(struct ht_resident_image, capture->images.count),
                                      .next_scan = 1,
                                      .next_step = 1};
    for (uint32_t row = 1; row < capture->rows.count; row++) {
        uint32_t *first = &rows->images[capture->rows.items[row].image].first;
        rows->rows[row].next = *first;
        *first = row;
    }
    rows->leavers = ht_early_leavers(capture);
}

void ht_resident_rows_deinit(struct ht_resident_rows *rows) {
    ht_free_all(rows->rows, rows->images);
    ht_vectors_free(&rows->unscanned, &rows->leavers);
}

void ht_resident_rows_change(struct ht_resident_rows *rows, uint32_t id, struct ht_tally live) {
    struct ht_resident_row *row = &rows->rows[id];
    uint32_t image_id = rows->capture->rows.items[id].image;
    struct ht_resident_image *image = &rows->images[image_id];
    row->live = ht_tally_plus(row->live, live);
    if (!id || row->has_changed)
        return;
    if (!image->was_scanned && !image->first_changed)
        ht_vector_push(&rows->unscanned, image_id);
    row->has_changed = true;
    row->next_changed = image->first_changed;
    image->first_changed = id;
}

static void tell(struct ht_resident_rows *rows, uint32_t id) {
    struct ht_resident_row *row = &rows->rows[id];
    const struct ht_row *record = &rows->capture->rows.items[id];
    struct ht_tally value =
        rows->images[record->image].has_left ? row->stepped : ht_tally_plus(row->scanned, row->stepped);
    // At the count level, samples are shared out before anything is cut off at zero.
    if (!record->size_class || ht_capture_run(rows->capture)->level != HT_LEVEL_COUNT)
        value = (struct ht_tally){ht_max(value.bytes, 0), ht_max(value.blocks, 0)};
    rows->listen(rows->context, id, ht_tally_minus(value, row->told));
    row->told = value;
}

static void take_image(struct ht_resident_rows *rows, struct ht_resident_image *image) {
    for (; image->first_changed; image->first_changed = rows->rows[image->first_changed].next_changed) {
        struct ht_resident_row *row = &rows->rows[image->first_changed];
        row->scanned = row->live;
        row->has_changed = false;
        tell(rows, image->first_changed);
    }
}

static void drop_leavers(struct ht_resident_rows *rows, int64_t time_ns) {
    int64_t tick_ns = ht_tick_ns(rows->capture, ht_tick_until(rows->capture, time_ns));
    for (; rows->leavers.count; rows->leavers.count--) {
        uint32_t image = rows->leavers.items[rows->leavers.count - 1];
        if (rows->capture->images.items[image].end_ns >= tick_ns)
            return;
        rows->images[image].has_left = true;
        for (uint32_t row = rows->images[image].first; row; row = rows->rows[row].next)
            tell(rows, row);
    }
}

static void take_steps(struct ht_resident_rows *rows, int64_t time_ns) {
    for (; rows->next_step < rows->capture->steps.count; rows->next_step++) {
        const struct ht_step *step = &rows->capture->steps.items[rows->next_step];
        if (step->time_ns > time_ns)
            return;
        struct ht_tally *stepped = &rows->rows[step->row].stepped;
        if (step->series == HT_SERIES_UNTOUCHED)
            *stepped = ht_tally_minus(*stepped, step->change);
        else if (step->series == HT_SERIES_BESIDE_HEAP)
            *stepped = ht_tally_plus(*stepped, step->change);
        else
            continue;
        tell(rows, step->row);
    }
}

void ht_resident_rows_advance(struct ht_resident_rows *rows, int64_t time_ns) {
    for (; rows->next_scan < rows->capture->scans.count; rows->next_scan++) {
        const struct ht_rss_scan *scan = &rows->capture->scans.items[rows->next_scan];
        if (scan->time_ns > time_ns)
            return;
        ht_vector_each (image, &rows->unscanned)
            take_image(rows, &rows->images[*image]);
        rows->unscanned.count = 0;
        rows->images[scan->image].was_scanned = true;
        take_image(rows, &rows->images[scan->image]);
        drop_leavers(rows, scan->time_ns);
        take_steps(rows, scan->time_ns);
    }
}
