// The two rows at the top: what was run and how it stands, and the headline figures, which are the graph's legend too.
#include <stdarg.h>

#include "top/view.h"

enum { GAP = 3, LEAST_COMMAND_COLUMNS = 16 };

#define LEAST_VISIBLE_SHARE 0.05

static void put_state(const struct ht_top_view *view, struct ht_pen *pen) {
    const struct ht_top_model *model = &view->model;
    const struct ht_run *run = ht_top_run(model);
    const struct ht_process *process = ht_selection_process(&model->query.selection, model->query.capture);
    struct ht_label duration = ht_duration_label(run->duration_ns);
    ht_auto_free char *words = NULL;
    enum ht_ink ink = HT_INK_WARNING;
    if (run->complete || (model->nav.pid && process->end_ns)) {
        duration = ht_duration_label(ht_selection_lifetime(&model->query.selection, model->query.capture));
        ht_auto_free char *ending = ht_ending_words(process, run->complete);
        words = ht_format("%s %s", ending, duration.text);
        ink = ht_process_has_failed(process) ? HT_INK_WARNING : HT_INK_PLAIN;
    } else if (model->reader->has_ended) {
        words = ht_format("incomplete: stops at %s", duration.text);
    } else if (view->is_paused) {
        words = ht_format("paused at %s", duration.text);
    } else if (view->is_stalled) {
        words = ht_format("no data since %s", duration.text);
    } else {
        words = ht_format("%s live %s", ht_glyph(&view->canvas, "●", "*"), duration.text);
        ink = HT_INK_GOOD;
    }
    struct ht_pen corner = *pen;
    int width = ht_canvas_width(&view->canvas, words);
    ht_pen_put_right(&corner, ink, ht_pen_room(pen), words);
    pen->end -= width + GAP;
}

// Takes its room from the right, unless the command would be left with too little.
HT_PRINTF(3) static void put_badge(struct ht_pen *pen, enum ht_ink ink, const char *format, ...) {
    char words[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words, sizeof words, format, arguments);
    va_end(arguments);
    int width = ht_canvas_width(pen->canvas, words);
    if (ht_pen_room(pen) - width - GAP < (ink == HT_INK_FAINT ? LEAST_COMMAND_COLUMNS : -GAP))
        return;
    struct ht_pen corner = *pen;
    ht_pen_put_right(&corner, ink, ht_pen_room(pen), words);
    pen->end -= width + GAP;
}

static void put_badges(const struct ht_top_model *model, struct ht_pen *pen) {
    const struct ht_query *query = &model->query;
    if (model->nav.thread)
        put_badge(pen, HT_INK_ACCENT, "thread %.32s", model->nav.thread);
    for (const char *const *pair = model->nav.tags.pairs; *pair; pair++)
        put_badge(pen, HT_INK_ACCENT, "%.40s", *pair);
    if (model->nav.pid)
        put_badge(pen, HT_INK_ACCENT, "pid %u", model->nav.pid);
    if (query->frames != HT_FRAMES_USEFUL)
        put_badge(pen, HT_INK_ACCENT, "frames: %s", ht_frames_names[query->frames]);
    HT_AUTO_NOTES ht_notes notes = ht_top_notes(model);
    if (notes.count)
        put_badge(pen, query->capture->warnings.count > 1 ? HT_INK_WARNING : HT_INK_FAINT, "! %s",
                  ht_counted((int64_t)notes.count, "note").text);
    int64_t processes = 0;
    for (size_t id = 1; id < query->capture->processes.count; id++)
        if (model->reader->has_ended || !query->capture->processes.items[id].end_ns)
            processes = ht_plus(processes, ht_process_count(&query->capture->processes.items[id]));
    if (!model->nav.pid && processes > 1)
        put_badge(pen, HT_INK_FAINT, "%s processes", ht_count_label(processes).text);
}

void ht_top_draw_title(const struct ht_top_view *view, int row) {
    const struct ht_top_model *model = &view->model;
    const struct ht_capture *capture = model->query.capture;
    struct ht_pen pen = ht_pen_at(&view->canvas, row);
    put_state(view, &pen);
    put_badges(model, &pen);
    if (ht_pen_room(&pen) >= (int)strlen("heaptide  ") + LEAST_COMMAND_COLUMNS)
        ht_pen_put(&pen, HT_INK_ACCENT, "heaptide  ");
    uint32_t command =
        model->nav.pid ? ht_selection_process(&model->query.selection, capture)->command : ht_top_run(model)->command;
    ht_pen_put(&pen, HT_INK_STRONG, ht_without_program_folder(ht_capture_string(capture, command)));
}

// The figures are drawn with ever fewer remarks until they fit.
enum detail { WITH_LITTLE, WITH_PEAK, WITH_BOTH_PEAKS, WITH_ALL };

struct entry {
    const char *swatch; // NULL for none.
    enum ht_ink ink;
    const char *name;
    struct ht_label label;
    char remark[3 * sizeof(struct ht_label)];
};

static const char *swatch(const struct ht_canvas *canvas, const char *shade, const char *ascii) {
    return ht_glyph(canvas, canvas->has_colour ? "■" : shade, ascii);
}

// Enough of it to be seen in the graph, and not just a block that a tick caught before it was filled.
static bool has_untouched_heap(const ht_usage_series *series) {
    double most = 0, ticks = 0;
    ht_vector_each (usage, series)
        most = fmax(most, (double)usage->heap_high_bytes);
    ht_vector_each (usage, series)
        ticks += usage->resident_high_bytes > 0 &&
                 (double)usage->heap_high_bytes - (double)usage->resident_high_bytes > LEAST_VISIBLE_SHARE * most;
    return ticks > 1 + LEAST_VISIBLE_SHARE * (double)series->count;
}

static struct entry heap_entry(const struct ht_top_view *view, enum detail detail) {
    const struct ht_top_model *model = &view->model;
    const struct ht_overview *overview = &model->overview;
    struct entry entry = {swatch(&view->canvas, "█", "#"), HT_INK_HEAP, "heap"};
    struct ht_label peak = ht_size_label(overview->peak.tally.bytes), end = ht_size_label(overview->end.tally.bytes);
    struct ht_label when = ht_duration_label(overview->peak_ns);
    bool is_moment = model->query.selection.view == HT_VIEW_MOMENT, has_peak = overview->peak.tally.bytes;
    if (model->reader->has_ended && !is_moment) {
        entry.name = "peak heap";
        entry.label = peak;
        if (has_peak && detail >= WITH_PEAK)
            snprintf(entry.remark, sizeof entry.remark, detail >= WITH_BOTH_PEAKS ? "at %s, %s at the end" : "at %s",
                     when.text, end.text);
    } else {
        entry.label = is_moment ? ht_size_label(model->activity.profile.total.tally.bytes) : end;
        if (has_peak && detail >= WITH_PEAK)
            snprintf(entry.remark, sizeof entry.remark, detail >= WITH_ALL ? "peak %s at %s" : "peak %s", peak.text,
                     when.text);
    }
    return entry;
}

static struct entry resident_entry(const struct ht_top_view *view, enum detail detail) {
    const struct ht_top_model *model = &view->model;
    const struct ht_selection *selection = &model->query.selection;
    struct entry entry = {swatch(&view->canvas, "░", ":"), HT_INK_RESIDENT, "resident",
                          ht_size_label(model->overview.peak_resident_bytes)};
    if (model->reader->has_ended && selection->view != HT_VIEW_MOMENT)
        return entry;
    if (detail >= WITH_BOTH_PEAKS)
        snprintf(entry.remark, sizeof entry.remark, "peak %s", entry.label.text);
    int64_t time_ns = selection->view == HT_VIEW_MOMENT ? selection->at_ns : INT64_MAX;
    entry.label = ht_size_label(ht_usage_at(&model->usage, time_ns).resident_bytes);
    return entry;
}

// Returns the column at which they end.
static int put_entries(const struct ht_top_view *view, struct ht_pen pen, enum detail detail) {
    const struct ht_top_model *model = &view->model;
    const struct ht_run *run = ht_top_run(model);
    struct entry entries[6];
    size_t count = 0;
    if (!run->lacks_memory)
        entries[count++] = heap_entry(view, detail);
    entries[count++] = resident_entry(view, detail);
    if (model->overview.earlier_bytes)
        entries[count++] =
            (struct entry){.name = "before attaching", .label = ht_size_label(model->overview.earlier_bytes)};
    if (detail >= WITH_PEAK && has_untouched_heap(&model->usage))
        entries[count++] = (struct entry){swatch(&view->canvas, "▒", "+"), HT_INK_UNTOUCHED, "untouched"};
    if (run->has_details && model->activity.to_ns > model->activity.from_ns) {
        double busy = ht_cpu_between(&model->usage, model->activity.from_ns, model->activity.to_ns);
        entries[count] = (struct entry){.name = "cpu"};
        snprintf(entries[count++].label.text, sizeof(struct ht_label), "%.0f%%", 100 * busy);
    }
    if (run->cgroup_limit_bytes > 0 && detail == WITH_ALL)
        entries[count++] = (struct entry){.name = "limit", .label = ht_size_label(run->cgroup_limit_bytes)};
    for (const struct entry *entry = entries; entry < entries + count; entry++) {
        pen.column += entry > entries ? GAP : 0;
        if (entry->swatch)
            ht_pen_put_left(&pen, entry->ink, 2, entry->swatch);
        ht_pen_put(&pen, HT_INK_PLAIN, entry->name);
        pen.column += *entry->label.text != '\0';
        ht_pen_put(&pen, HT_INK_STRONG, entry->label.text);
        pen.column += *entry->remark != '\0';
        ht_pen_put(&pen, HT_INK_FAINT, entry->remark);
    }
    return pen.column;
}

void ht_top_draw_totals(const struct ht_top_view *view, int row) {
    struct ht_pen pen = ht_pen_at(&view->canvas, row), off_screen = {&view->canvas, -1, pen.column, INT16_MAX};
    enum detail detail = WITH_ALL;
    while (detail > WITH_LITTLE && put_entries(view, off_screen, detail) > pen.end)
        detail--;
    put_entries(view, pen, detail);
}
