#include "profile/leaks/lives.h"

#include "base/hash.h"
#include "base/map.h"

// A process may spend this much of its life on freeing what it held before it reaches its recorded end.
#define CLOSING_SHARE 0.1

// The state of a search, backward through an image's readings, for the top of the fall with which it ended.
struct fall {
    double end_bytes, top_bytes;
    int64_t top_ns, later_ns;
    bool is_over;
};

// Python's finalization frees what the end still counts, and `main` frees its locals just before that.
static void follow_fall(struct fall *fall, const struct ht_image *image, struct ht_usage usage, struct ht_life *life) {
    double bytes = (double)usage.heap_bytes, tolerance = 0.01 * fall->top_bytes;
    double late_ns = (double)image->end_ns - CLOSING_SHARE * ((double)image->end_ns - (double)image->start_ns);
    bool is_closing = fall->top_bytes < 0.97 * fall->end_bytes || (double)fall->later_ns >= late_ns;
    if (fall->top_ns && (!is_closing || bytes < fall->top_bytes - tolerance)) {
        fall->is_over = true;
    } else if (!fall->top_ns || bytes > fall->top_bytes + tolerance) {
        life->closing_ns = fall->top_ns ? fall->later_ns : INT64_MAX;
        fall->top_bytes = bytes;
        fall->top_ns = usage.time_ns;
    }
    fall->later_ns = usage.time_ns;
}

static void find_closings(const struct ht_capture *capture, struct ht_life *lives) {
    ht_auto_free struct fall *falls = ht_new(struct fall, capture->images.count);
    ht_vector_each (row, &capture->rows)
        falls[row->image].end_bytes += (double)row->end.bytes;
    for (size_t image = 0; image < capture->images.count; image++)
        lives[image].closing_ns = INT64_MAX;
    for (size_t id = capture->readings.count - 1; id; id--) {
        const struct ht_reading *reading = &capture->readings.items[id];
        const struct ht_image *image = &capture->images.items[reading->image];
        if (image->end_ns && !falls[reading->image].is_over)
            follow_fall(&falls[reading->image], image, reading->usage, &lives[reading->image]);
    }
}

// The end of an image's life. The image's last tick may come after the time at which it exited.
static int64_t last_moment(const struct ht_image *image, const struct ht_life *life) {
    if (life->closing_ns != INT64_MAX)
        return ht_minus(life->closing_ns, 1);
    return image->end_ns && image->left_early ? image->end_ns : INT64_MAX;
}

static void choose_window(struct ht_lives *lives, const struct ht_selection *selection) {
    const struct ht_capture *capture = lives->capture;
    int64_t from_ns = INT64_MAX, to_ns = 0;
    for (uint32_t id = 1; id < capture->images.count; id++) {
        if (ht_selection_has_image(selection, capture, id)) {
            from_ns = ht_min(from_ns, capture->images.items[id].start_ns);
            to_ns = ht_max(to_ns, last_moment(&capture->images.items[id], &lives->items[id]));
        }
    }
    to_ns = ht_min(to_ns, ht_tick_ns(capture, capture->ticks.count - 1));
    struct ht_time_window window = ht_selection_window(selection);
    from_ns = ht_max(from_ns, window.from_ns);
    to_ns = ht_min(to_ns, window.to_ns);
    if (ht_selection_is_moment(selection))
        to_ns = ht_min(to_ns, selection->at_ns);
    lives->to_ns = ht_max(to_ns, 0);
    lives->from_ns = ht_min(from_ns, lives->to_ns);
    lives->tick_count = ht_tick_until(capture, lives->to_ns) - ht_tick_until(capture, lives->from_ns);
}

// A short life may be shutting down at the last point of its curves.
static void count_curve_points(struct ht_lives *lives) {
    const struct ht_capture *capture = lives->capture;
    ht_auto_free double *last_rises = ht_new(double, capture->images.count);
    ht_vector_each (curve, &capture->life_curves)
        if (curve->row)
            last_rises[curve->image] +=
                (double)curve->bytes[HT_LIFE_PARTS - 1] - 0.98 * (double)curve->bytes[HT_LIFE_PARTS - 2];
    for (size_t id = 1; id < capture->images.count; id++) {
        struct ht_life *life = &lives->items[id];
        if (!life->curve_points)
            continue;
        life->curve_points -= last_rises[id] < 0;
        life->work_s = ht_seconds(capture->images.items[id].lived_ns) / (double)life->count *
                       (life->curve_points - 0.5) / (double)HT_LIFE_PARTS;
    }
}

static void place_life(struct ht_lives *lives, uint32_t id, struct ht_time_window window) {
    const struct ht_capture *capture = lives->capture;
    const struct ht_image *image = &capture->images.items[id];
    struct ht_life *life = &lives->items[id];
    life->from_ns = ht_min(ht_max(image->start_ns, lives->from_ns), lives->to_ns);
    life->to_ns = ht_max(ht_min(last_moment(image, life), lives->to_ns), life->from_ns);
    size_t tick_count = ht_tick_until(capture, life->to_ns) - ht_tick_until(capture, life->from_ns);
    bool is_fold = ht_image_process(capture, id)->folded_count;
    if (image->life_count > 0 && image->lived_ns > 0 && (is_fold || tick_count < 2 * (size_t)HT_LIFE_PARTS) &&
        image->start_ns >= window.from_ns && image->end_ns <= window.to_ns) {
        life->count = ht_min(image->life_count, INT32_MAX);
        life->curve_points = HT_LIFE_PARTS;
    } else {
        life->count = !is_fold && tick_count >= HT_LIFE_PARTS;
    }
    const char *command = ht_capture_string(capture, image->command);
    life->command_hash = ht_hash_bytes(command, strlen(command));
    life->bin_count = is_fold ? 1 : tick_count;
}

static void find_forks(struct ht_lives *lives) {
    const struct ht_capture *capture = lives->capture;
    ht_auto_map struct ht_map longest = {0};
    for (uint32_t id = 1; id < capture->images.count; id++) {
        uint32_t *known = ht_map_insert(&longest, lives->items[id].command_hash);
        if (!*known || (!ht_image_process(capture, id)->folded_count &&
                        ht_life_seconds(&lives->items[id]) > ht_life_seconds(&lives->items[*known])))
            *known = id;
    }
    for (uint32_t id = 1; id < capture->images.count; id++) {
        uint32_t other = ht_map_get(&longest, lives->items[id].command_hash);
        lives->items[id].is_fork = !ht_image_process(capture, other)->folded_count &&
                                   ht_life_seconds(&lives->items[other]) > 2 * lives->items[id].work_s;
    }
}

void ht_lives_init(struct ht_lives *lives, const struct ht_capture *capture, const struct ht_selection *selection) {
    *lives = (struct ht_lives){capture, .items = ht_new(struct ht_life, capture->images.count)};
    find_closings(capture, lives->items);
    choose_window(lives, selection);
    struct ht_time_window window = ht_selection_window(selection);
    if (ht_selection_is_moment(selection))
        window.to_ns = selection->at_ns;
    for (uint32_t id = 1; id < capture->images.count; id++) {
        place_life(lives, id, window);
        if (!ht_selection_has_image(selection, capture, id))
            lives->items[id].count = lives->items[id].curve_points = 0;
    }
    ht_vector_each (row, &capture->rows)
        lives->items[row->image].is_python |= row->allocator == HT_ALLOCATOR_PYTHON_OBJECT;
    ht_measure_work(lives);
    count_curve_points(lives);
    find_forks(lives);
}

void ht_lives_deinit(struct ht_lives *lives) {
    free(lives->items);
    ht_vector_free(&lives->bins);
}
