#include "capture/life_curves.h"

#include "base/hash.h"
#include "base/map.h"
#include "base/search.h"
#include "capture/timeline.h"

uint32_t *ht_last_images(const struct ht_capture *capture) {
    uint32_t *last_images = ht_new(uint32_t, capture->processes.count);
    for (uint32_t id = 1; id < capture->images.count; id++) {
        uint32_t *last = &last_images[capture->images.items[id].process];
        *last = capture->images.items[id].start_ns >= capture->images.items[*last].start_ns ? id : *last;
    }
    return last_images;
}

// Returns whether there are any.
static bool choose_images(struct ht_capture *capture, int64_t longest_ns, bool *is_chosen) {
    ht_auto_free uint32_t *last_images = ht_last_images(capture);
    bool has_any = false;
    for (uint32_t id = 1; id < capture->images.count; id++) {
        struct ht_image *image = &capture->images.items[id];
        int64_t life_ns = ht_minus(image->end_ns, image->start_ns);
        if (!image->left_early || image->life_count || last_images[image->process] != id || life_ns > longest_ns ||
            capture->processes.items[image->process].folded_count ||
            ht_tick_until(capture, image->end_ns) < ht_tick_until(capture, image->start_ns) + HT_LIFE_PARTS)
            continue;
        image->life_count = 1;
        image->lived_ns = life_ns;
        is_chosen[id] = has_any = true;
    }
    return has_any;
}

// The first point of a curve that is not before this time; HT_LIFE_PARTS if there is none.
static size_t point_at(const struct ht_image *image, int64_t time_ns) {
    int64_t half_part_ns = image->lived_ns / (2 * (int64_t)HT_LIFE_PARTS), age_ns = ht_minus(time_ns, image->start_ns);
    return ht_first_where(point, 0, HT_LIFE_PARTS, (2 * (int64_t)point + 1) * half_part_ns >= age_ns);
}

// `place` has the curve's id, or 0 until there is one.
static int64_t *points_of(struct ht_capture *capture, uint32_t *place, uint32_t image, uint32_t row) {
    *place = *place ? *place : (uint32_t)ht_vector_push(&capture->life_curves, (struct ht_life_curve){image, row});
    return capture->life_curves.items[*place].bytes;
}

static void add_change(struct ht_capture *capture, const bool *is_chosen, uint32_t *curves, uint32_t row,
                       int64_t time_ns, int64_t bytes) {
    uint32_t image = capture->rows.items[row].image;
    if (!is_chosen[image] || !bytes)
        return;
    for (size_t point = point_at(&capture->images.items[image], time_ns); point < HT_LIFE_PARTS; point++) {
        int64_t *points = points_of(capture, &curves[row], image, row);
        points[point] = ht_plus(points[point], bytes);
    }
}

static void add_rows(struct ht_capture *capture, const bool *is_chosen) {
    ht_auto_free uint32_t *curves = ht_new(uint32_t, capture->rows.count);
    for (size_t tick = 1; tick < capture->ticks.count; tick++)
        for (struct ht_change_cursor at = ht_timeline_changes(capture, tick); ht_timeline_next(&at);)
            add_change(capture, is_chosen, curves, at.change.row, capture->ticks.items[tick].usage.time_ns,
                       at.change.live.bytes);
    // Copies cannot outgrow the blocks that they are of, so their growth is no leak.
    ht_vector_each (step, &capture->steps)
        if (step->series == HT_SERIES_BESIDE_HEAP && !ht_row_is_copy(capture, &capture->rows.items[step->row]))
            add_change(capture, is_chosen, curves, step->row, step->time_ns, step->change.bytes);
}

static void add_resident(struct ht_capture *capture, const bool *is_chosen) {
    ht_auto_free uint32_t *curves = ht_new(uint32_t, capture->images.count);
    ht_vector_each (reading, &capture->readings) {
        if (!is_chosen[reading->image] || !reading->usage.resident_bytes)
            continue;
        for (size_t point = point_at(&capture->images.items[reading->image], reading->usage.time_ns);
             point < HT_LIFE_PARTS; point++)
            points_of(capture, &curves[reading->image], reading->image, 0)[point] = reading->usage.resident_bytes;
    }
}

void ht_add_life_curves(struct ht_capture *capture, int64_t longest_ns) {
    ht_auto_free bool *is_chosen = ht_new(bool, capture->images.count);
    if (!choose_images(capture, longest_ns, is_chosen))
        return;
    size_t first = capture->life_curves.count;
    add_rows(capture, is_chosen);
    add_resident(capture, is_chosen);
    // The first and the last part are left out, since a process is then starting or shutting down.
    for (size_t id = first; id < capture->life_curves.count; id++) {
        struct ht_life_curve *curve = &capture->life_curves.items[id];
        curve->rising_count = curve->bytes[3] > curve->bytes[1] && curve->bytes[6] > curve->bytes[4];
    }
}

void ht_sum_life_curves(struct ht_capture *capture, const uint32_t *images) {
    struct ht_life_curve *curves = capture->life_curves.items;
    ht_auto_map struct ht_map known = {0};
    uint32_t kept = 1;
    for (size_t id = 1; id < capture->life_curves.count; id++) {
        struct ht_life_curve curve = curves[id];
        curve.image = images ? images[curve.image] : curve.image;
        uint32_t *equal = ht_map_insert(&known, ht_pair(curve.image, curve.row));
        if (!*equal) {
            curves[ *equal = kept++] = curve;
            continue;
        }
        struct ht_life_curve *sum = &curves[*equal];
        sum->rising_count =
            images ? ht_plus(sum->rising_count, curve.rising_count) : ht_max(sum->rising_count, curve.rising_count);
        for (size_t point = 0; point < HT_LIFE_PARTS; point++)
            sum->bytes[point] = ht_plus(sum->bytes[point], curve.bytes[point]);
    }
    capture->life_curves.count = kept;
}
