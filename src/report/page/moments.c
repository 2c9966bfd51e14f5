#include "report/page/moments.h"

#include "base/search.h"
#include "capture/timeline.h"
#include "profile/resident.h"
#include "profile/series.h"
#include "report/page/resident.h"

enum { BINS_FOR_EACH_RSS_SCAN = 4 };

static size_t bin_of(const struct ht_capture *capture, int64_t time_ns, size_t bins) {
    double progress = ht_share(time_ns, ht_tick_ns(capture, capture->ticks.count - 1));
    return (size_t)(fmin(fmax(progress, 0), 1) * (double)bins);
}

ht_ids ht_moments_choose(const struct ht_query *query, size_t most) {
    const struct ht_capture *capture = query->capture;
    const struct ht_tick *ticks = capture->ticks.items;
    ht_auto_free uint32_t *fullest = ht_new(uint32_t, most + 1);
    for (uint32_t tick = 1; tick < capture->ticks.count; tick++) {
        uint32_t *best = &fullest[bin_of(capture, ht_tick_ns(capture, tick), most)];
        if (!*best || ticks[tick].usage.heap_bytes > ticks[*best].usage.heap_bytes)
            *best = tick;
    }
    ht_auto_free bool *is_chosen = ht_new(bool, capture->ticks.count);
    for (size_t bin = 0; bin <= most; bin++)
        is_chosen[fullest[bin]] = true;

    size_t next_bin = 0;
    ht_vector_each (scan, &capture->scans) {
        size_t bin = bin_of(capture, scan->time_ns, most / BINS_FOR_EACH_RSS_SCAN);
        is_chosen[ht_tick_until(capture, scan->time_ns)] |= bin >= next_bin;
        next_bin = ht_max(next_bin, bin + 1);
    }
    const struct ht_selection *selection = &query->selection;
    const int64_t named[] = {selection->at_ns, selection->from_ns, selection->to_ns, INT64_MAX,
                             ht_resident_moment(capture, selection)};
    for (size_t i = 0; i < HT_COUNT(named); i++)
        is_chosen[ht_tick_until(capture, named[i])] = true;

    ht_ids moments = {0};
    for (uint32_t tick = 1; tick < capture->ticks.count; tick++)
        if (is_chosen[tick] || capture->ticks.count <= most)
            ht_vector_push(&moments, tick);
    return moments;
}

// The index of the first moment that is a later tick.
static uint32_t moment_after(const ht_ids *moments, size_t tick) {
    return (uint32_t)ht_first_where(at, 0, moments->count, moments->items[at] > tick);
}

// The last moment takes all that comes after it too.
static int64_t end_of_moment(const ht_ids *moments, const struct ht_capture *capture, size_t moment) {
    return moment + 1 < moments->count ? ht_tick_ns(capture, moments->items[moment]) : INT64_MAX;
}

bool ht_moments_have(const ht_ids *moments, const struct ht_capture *capture, int64_t time_ns) {
    size_t tick = ht_tick_until(capture, time_ns), after = moment_after(moments, tick);
    return after && moments->items[after - 1] == tick;
}

enum usage_field { CHOICE, MOMENT, HEAP, HEAP_HIGH, RESIDENT, RESIDENT_HIGH, CPU, USAGE_FIELD_COUNT };

static void write_usage(const ht_ids *moments, const struct ht_capture *capture, size_t choice, uint32_t pid,
                        struct ht_bundle_run **runs) {
    ht_auto_vector ht_usage_series series = ht_usage_series_of(capture, &(struct ht_selection){.pid = pid});
    for (size_t moment = 0, next = 0; moment < moments->count && next < series.count; moment++) {
        struct ht_usage usage = {0};
        size_t first = next;
        int64_t until_ns = end_of_moment(moments, capture, moment);
        for (; next < series.count && series.items[next].time_ns <= until_ns; next++)
            usage = ht_usage_merged(usage, series.items[next]);
        const int64_t fields[USAGE_FIELD_COUNT] = {
            (int64_t)choice,      (int64_t)moment,           usage.heap_bytes, usage.heap_high_bytes,
            usage.resident_bytes, usage.resident_high_bytes, usage.cpu_ns};
        for (size_t field = 0; next > first && field < USAGE_FIELD_COUNT; field++)
            ht_bundle_put_step(runs[field], fields[field]);
    }
}

void ht_moments_write_usage(const ht_ids *moments, const struct ht_page_model *model, ht_bundle *bundle) {
    static const char *const names[USAGE_FIELD_COUNT] = {"process",  "moment",       "heap", "heapHigh",
                                                         "resident", "residentHigh", "cpu"};
    const struct ht_capture *capture = model->sides[HT_SIDE_NEW].capture;
    struct ht_bundle_run *times = ht_bundle_add(bundle, "moments"), *runs[USAGE_FIELD_COUNT];
    struct ht_bundle_run *named_times = ht_bundle_add(bundle, "namedMoments");
    ht_vector_each (tick, moments) {
        ht_bundle_put_step(times, ht_tick_ns(capture, *tick));
        ht_bundle_put_step(named_times, ht_time_naming_tick(capture, *tick));
    }
    for (size_t field = 0; field < USAGE_FIELD_COUNT; field++)
        runs[field] = ht_bundle_add(bundle, "usage.%s", names[field]);
    for (size_t choice = 0; choice < model->pids.count; choice++)
        write_usage(moments, capture, choice, model->pids.items[choice], runs);
}

// The capture's series that the page shows come first. The resident view takes the place of the untouched bytes.
enum { RESIDENT_VIEW = HT_SERIES_UNTOUCHED, LIVE = HT_SERIES_WAIT_TIME + 1, ALLOCATED, SERIES_COUNT };

struct series {
    struct pending {
        struct ht_tally change;
        bool is_listed;
    } *pending; // For each cell.
    ht_ids listed;
    struct ht_bundle_run *moment, *cell, *bytes, *blocks;
};

struct changes {
    const struct ht_capture *capture;
    const uint32_t *cell_of_row;
    struct series series[SERIES_COUNT];
    size_t count;
    // An image that leaves early takes its blocks along, though no tick need say so.
    struct ht_tally *live;                // For each row of such an image.
    uint32_t *leaving_moment;             // For each image, the first moment without it.
    uint32_t *first_leaver, *next_leaver; // For each moment, a list of rows.
    struct ht_resident_rows resident;
};

static void add_change(struct changes *changes, size_t kind, uint32_t row, struct ht_tally change) {
    if (!row || ht_tally_is_zero(change))
        return;
    struct series *series = &changes->series[kind];
    struct pending *pending = &series->pending[changes->cell_of_row[row]];
    if (!pending->is_listed)
        ht_vector_push(&series->listed, changes->cell_of_row[row]);
    *pending = (struct pending){ht_tally_plus(pending->change, change), true};
}

static void add_resident_change(void *changes, uint32_t row, struct ht_tally change) {
    add_change(changes, RESIDENT_VIEW, row, change);
}

static void write_pending(struct changes *changes, size_t moment) {
    for (struct series *series = changes->series; series < changes->series + SERIES_COUNT; series++) {
        ht_vector_each (cell, &series->listed) {
            struct ht_tally change = series->pending[*cell].change;
            series->pending[*cell] = (struct pending){0};
            if (ht_tally_is_zero(change))
                continue;
            ht_bundle_put_step(series->moment, (int64_t)moment);
            ht_bundle_put_step(series->cell, *cell);
            ht_bundle_put(series->bytes, change.value);
            ht_bundle_put(series->blocks, change.count);
            changes->count++;
        }
        series->listed.count = 0;
    }
}

static void find_leavers(struct changes *changes, const ht_ids *moments) {
    const struct ht_capture *capture = changes->capture;
    for (size_t id = 0; id < capture->images.count; id++) {
        const struct ht_image *image = &capture->images.items[id];
        changes->leaving_moment[id] =
            image->left_early ? moment_after(moments, ht_tick_until(capture, image->end_ns)) : (uint32_t)moments->count;
    }
    for (uint32_t row = 1; row < capture->rows.count; row++) {
        uint32_t *first = &changes->first_leaver[changes->leaving_moment[capture->rows.items[row].image]];
        changes->next_leaver[row] = *first;
        *first = row;
    }
}

static void add_tick(struct changes *changes, size_t tick, size_t moment, size_t moment_count) {
    ht_resident_rows_advance(&changes->resident, ht_minus(ht_tick_ns(changes->capture, tick), 1));
    for (struct ht_change_cursor at = ht_timeline_changes(changes->capture, tick); ht_timeline_next(&at);) {
        uint32_t row = at.change.row, leaving = changes->leaving_moment[changes->capture->rows.items[row].image];
        add_change(changes, ALLOCATED, row, at.change.total);
        ht_resident_rows_change(&changes->resident, row, at.change.live);
        if (moment >= leaving)
            continue;
        add_change(changes, LIVE, row, at.change.live);
        if (leaving < moment_count)
            changes->live[row] = ht_tally_plus(changes->live[row], at.change.live);
    }
}

static void write_moments(struct changes *changes, const ht_ids *moments, size_t most) {
    const struct ht_capture *capture = changes->capture;
    for (size_t moment = 0, tick = 1, step = 1; moment < moments->count && changes->count <= most; moment++) {
        for (; tick <= moments->items[moment]; tick++)
            add_tick(changes, tick, moment, moments->count);
        for (uint32_t row = changes->first_leaver[moment]; row; row = changes->next_leaver[row])
            add_change(changes, LIVE, row, ht_tally_minus((struct ht_tally){0}, changes->live[row]));
        int64_t until_ns = end_of_moment(moments, capture, moment);
        ht_resident_rows_advance(&changes->resident, until_ns);
        for (; step < capture->steps.count && capture->steps.items[step].time_ns <= until_ns; step++) {
            const struct ht_step *next = &capture->steps.items[step];
            if (next->series < LIVE && next->series != HT_SERIES_UNTOUCHED)
                add_change(changes, next->series, next->row, next->change);
        }
        write_pending(changes, moment);
    }
}

bool ht_moments_write_changes(const ht_ids *moments, const struct ht_capture *capture, const struct ht_cells *cells,
                              const char *name, size_t most, ht_bundle *bundle) {
    static const char *const names[SERIES_COUNT] = {[HT_SERIES_TEMPORARY] = "temporary",
                                                    [RESIDENT_VIEW] = "resident",
                                                    [HT_SERIES_PYTHON_TIME] = "python",
                                                    [HT_SERIES_NATIVE_TIME] = "native",
                                                    [HT_SERIES_WAIT_TIME] = "waiting",
                                                    [LIVE] = "live",
                                                    [ALLOCATED] = "allocated"};
    ht_auto_free struct ht_tally *live = ht_new(struct ht_tally, capture->rows.count);
    ht_auto_free uint32_t *leaving_moment = ht_new(uint32_t, capture->images.count);
    ht_auto_free uint32_t *first_leaver = ht_new(uint32_t, moments->count + 1);
    ht_auto_free uint32_t *next_leaver = ht_new(uint32_t, capture->rows.count);
    struct changes changes = {capture,    cells->of_rows[HT_SIDE_NEW], .live = live, leaving_moment, first_leaver,
                              next_leaver};
    for (size_t kind = 0; kind < SERIES_COUNT; kind++) {
        struct series *series = &changes.series[kind];
        series->pending = ht_new(struct pending, cells->all.count);
        series->moment = ht_bundle_add(bundle, "%s.changes.%s.moment", name, names[kind]);
        series->cell = ht_bundle_add(bundle, "%s.changes.%s.cell", name, names[kind]);
        series->bytes = ht_bundle_add(bundle, "%s.changes.%s.bytes", name, names[kind]);
        series->blocks = ht_bundle_add(bundle, "%s.changes.%s.blocks", name, names[kind]);
    }
    find_leavers(&changes, moments);
    ht_resident_rows_init(&changes.resident, capture, add_resident_change, &changes);
    write_moments(&changes, moments, most);
    ht_resident_rows_deinit(&changes.resident);
    for (size_t kind = 0; kind < SERIES_COUNT; kind++) {
        free(changes.series[kind].pending);
        ht_vector_free(&changes.series[kind].listed);
    }
    return changes.count <= most;
}
