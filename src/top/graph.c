// Heap and resident memory over time, as two areas. The lower is in front, so that both always show.
#include "base/clock.h"
#include "top/view.h"

enum { LABEL_COLUMNS = 9, EIGHTHS = 8, LEAST_COLUMNS_PER_TIME = 12 };

#define LEAST_LIVE_NS (10 * HT_SECOND)

struct plot {
    const struct ht_canvas *canvas;
    int left, width, height;
    int64_t from_ns, to_ns;
    double top_bytes;
    int marked; // The column of the moment that the table shows, or -1.
};

// The least round time that is at least this long.
static double round_time_ns(double least_ns) {
    static const double seconds[] = {1,   2,   5,    10,   15,   20,   30,    60,    120,   180,  300,
                                     600, 900, 1200, 1800, 3600, 7200, 10800, 21600, 43200, 86400};
    static const double milliseconds[] = {1, 2, 5, 10, 20, 50, 100, 200, 500};
    for (size_t i = 0; i < HT_COUNT(milliseconds); i++)
        if (milliseconds[i] * HT_MILLISECOND >= least_ns)
            return milliseconds[i] * HT_MILLISECOND;
    for (size_t i = 0; i < HT_COUNT(seconds); i++)
        if (seconds[i] * HT_SECOND >= least_ns)
            return seconds[i] * HT_SECOND;
    double day_ns = seconds[HT_COUNT(seconds) - 1] * HT_SECOND;
    return ceil(least_ns / day_ns) * day_ns;
}

static double round_size(double least_bytes) {
    static const double factors[] = {1, 1.25, 1.5, 2};
    double power = exp2(floor(log2(fmax(least_bytes, HT_KIB))));
    size_t i = 0;
    while (i + 1 < HT_COUNT(factors) && factors[i] * power < least_bytes)
        i++;
    return factors[i] * power;
}

// A growing run gets room to grow into, so that the picture holds still between the changes of scale.
static void choose_times(const struct ht_top_view *view, struct plot *plot) {
    const struct ht_top_model *model = &view->model;
    struct ht_time_window window = ht_selection_window(&model->query.selection);
    plot->from_ns = window.from_ns;
    plot->to_ns = ht_top_run(model)->duration_ns;
    if (!model->reader->has_ended)
        plot->to_ns = ht_whole(round_time_ns((double)ht_max(plot->to_ns, LEAST_LIVE_NS)));
    plot->to_ns = ht_min(plot->to_ns, window.to_ns);
    if (view->is_zoomed) {
        plot->from_ns = model->activity.from_ns;
        plot->to_ns = model->activity.to_ns;
    }
}

static double length_ns(const struct plot *plot) {
    return fmax((double)plot->to_ns - (double)plot->from_ns, 1);
}

// -1 if the time is not in the picture.
static int column_of(const struct plot *plot, double time_ns) {
    double share = (time_ns - (double)plot->from_ns) / length_ns(plot);
    return share < 0 || share > 1 ? -1 : (int)fmin(share * plot->width, plot->width - 1);
}

// How many eighths of the row are under the value. Whatever is there at all shows.
static int fill_of(const struct plot *plot, int64_t bytes, int level) {
    double eighths = bytes > 0 ? fmax(round((double)bytes / plot->top_bytes * (plot->height * EIGHTHS)), 1) : 0;
    return (int)fmax(fmin(eighths - level * EIGHTHS, EIGHTHS), 0);
}

static bool put_cell_in_colour(struct ht_pen *pen, int lower, int upper, bool is_untouched) {
    static const char *const blocks[] = {"", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    enum ht_ink behind = is_untouched ? HT_INK_UNTOUCHED : HT_INK_RESIDENT;
    enum ht_ink both = is_untouched ? HT_INK_HEAP_ON_UNTOUCHED : HT_INK_HEAP_ON_RESIDENT;
    // A cell has two colours, so one with both edges loses the thinner of the two layers above the lower.
    if (lower)
        ht_pen_put_part(pen, upper - lower > EIGHTHS - upper ? both : HT_INK_HEAP, blocks[lower]);
    else
        ht_pen_put_part(pen, behind, blocks[upper]);
    return upper;
}

static bool put_cell_in_shades(struct ht_pen *pen, int lower, int upper, bool is_untouched) {
    const struct ht_canvas *canvas = pen->canvas;
    if (lower >= EIGHTHS * 3 / 4 || (lower && upper >= EIGHTHS * 3 / 4 && lower >= EIGHTHS / 2))
        ht_pen_put_part(pen, HT_INK_HEAP, ht_glyph(canvas, "█", "#"));
    else if (upper >= EIGHTHS / 2 && 2 * lower < upper && is_untouched)
        ht_pen_put_part(pen, HT_INK_UNTOUCHED, ht_glyph(canvas, "▒", "+"));
    else if (upper >= EIGHTHS / 2 && 2 * lower < upper)
        ht_pen_put_part(pen, HT_INK_RESIDENT, ht_glyph(canvas, "░", ":"));
    else if (lower)
        ht_pen_put_part(pen, HT_INK_HEAP, lower > 2 ? ht_glyph(canvas, "▄", "=") : ht_glyph(canvas, "▁", "_"));
    else
        return false;
    return true;
}

static void put_cell(const struct plot *plot, struct ht_pen *pen, const struct ht_usage *high, int level) {
    int heap = fill_of(plot, high->heap_high_bytes, level), resident = fill_of(plot, high->resident_high_bytes, level);
    // Resident memory is not known before its first reading.
    resident = high->resident_high_bytes > 0 ? resident : heap;
    bool is_marked = pen->column - plot->left == plot->marked;
    bool has_blocks = plot->canvas->has_colour && !plot->canvas->is_ascii;
    if ((has_blocks ? put_cell_in_colour : put_cell_in_shades)(pen, ht_min(heap, resident), ht_max(heap, resident),
                                                               heap > resident))
        return;
    ht_pen_put_part(pen, HT_INK_FAINT, is_marked ? ht_glyph(plot->canvas, "┊", "|") : " ");
}

static void draw_level(const struct plot *plot, int row, int level, const struct ht_usage *highs) {
    struct ht_pen pen = ht_pen_at(plot->canvas, row);
    bool is_top = level + 1 == plot->height, is_middle = plot->height >= 5 && level == (plot->height - 1) / 2;
    struct ht_label size = ht_round_label(ht_size_label(ht_whole(plot->top_bytes / (is_top ? 1 : 2))));
    ht_pen_put_right(&pen, HT_INK_FAINT, LABEL_COLUMNS - 1, is_top || is_middle ? size.text : "");
    pen.column++;
    ht_pen_put(&pen, HT_INK_FAINT,
               is_top || is_middle ? ht_glyph(plot->canvas, "┤", "+") : ht_glyph(plot->canvas, "│", "|"));
    for (int column = 0; column < plot->width; column++)
        put_cell(plot, &pen, &highs[column], level);
}

static void draw_axis(const struct plot *plot, int row) {
    const struct ht_canvas *canvas = plot->canvas;
    struct ht_pen pen = ht_pen_at(canvas, row);
    ht_pen_put_right(&pen, HT_INK_FAINT, LABEL_COLUMNS - 1, "0");
    pen.column++;
    ht_pen_put(&pen, HT_INK_FAINT, ht_glyph(canvas, "└", "+"));
    ht_pen_repeat(&pen, HT_INK_FAINT, plot->width, ht_glyph(canvas, "─", "-"));
    double step_ns = round_time_ns(length_ns(plot) / plot->width * (double)LEAST_COLUMNS_PER_TIME);
    double first = floor((double)plot->from_ns / step_ns) + 1;
    for (int i = 0; i < plot->width; i++) {
        double time_ns = (first + i) * step_ns;
        int column = column_of(plot, time_ns);
        if (column < 0)
            break;
        ht_auto_free char *label = ht_format(" %s ", ht_round_label(ht_duration_label(ht_whole(time_ns))).text);
        int width = (int)strlen(label), start = ht_min(column - width / 2, plot->width - width + 1);
        pen.column = plot->left + start;
        if (start >= 0 && (plot->marked < start || plot->marked >= start + width))
            ht_pen_put_part(&pen, HT_INK_FAINT, label);
    }
    pen.column = plot->left + plot->marked;
    if (plot->marked >= 0)
        ht_pen_put(&pen, HT_INK_WARNING, ht_glyph(canvas, "▲", "^"));
}

// Names each stage above its peak, and to the left of the mark where the graph ends.
static void draw_stages(const struct ht_top_model *model, const struct plot *plot, struct ht_band band,
                        const struct ht_usage *highs) {
    enum { MOST_NAME_COLUMNS = 20 };
    const struct ht_ranking *ranking = &model->findings.ranking;
    int free_column = plot->left;
    for (size_t i = 0; i < ranking->stage_count; i++) {
        int column = column_of(plot, (double)ranking->stages[i].time_ns);
        ht_auto_free char *name = ht_stage_name(&model->findings, &ranking->stages[i]);
        int width = ht_min(ht_canvas_width(plot->canvas, name), MOST_NAME_COLUMNS) + 1;
        bool is_shifted = column + width > plot->width;
        int start = plot->left + column - (is_shifted ? width - 1 : 0);
        if (column < 0 || start < free_column)
            continue;
        double height =
            (double)ht_max(highs[column].heap_high_bytes, highs[column].resident_high_bytes) / plot->top_bytes;
        int level = (int)fmin(ceil(fmax(height, 0) * plot->height), plot->height - 1);
        struct ht_pen pen = {plot->canvas, band.end - 2 - level, start + !is_shifted, start + width - is_shifted};
        ht_pen_put(&pen, HT_INK_STRONG, name);
        pen = (struct ht_pen){plot->canvas, pen.row, plot->left + column, plot->left + column + 1};
        ht_pen_put(&pen, HT_INK_STRONG, ht_glyph(plot->canvas, "▾", "v"));
        free_column = start + width + 1;
    }
}

// A tick has the highs since the tick before, but of the peak the very time is known.
static void take_highs(const struct ht_top_model *model, const struct plot *plot, struct ht_usage *highs) {
    ht_usage_highs(&model->usage, plot->from_ns, plot->to_ns, highs, (size_t)plot->width);
    int column = column_of(plot, (double)model->overview.peak_ns);
    if (column >= 0 && !ht_selection_is_partial(&model->query.selection))
        highs[column].heap_high_bytes = ht_max(highs[column].heap_high_bytes, model->overview.peak.tally.bytes);
}

void ht_top_draw_graph(const struct ht_top_view *view, struct ht_band band) {
    const struct ht_top_model *model = &view->model;
    struct plot plot = {&view->canvas, .left = LABEL_COLUMNS + 2, .height = band.end - band.start - 1, .marked = -1};
    plot.width = view->canvas.columns - 1 - plot.left;
    if (plot.width < 1)
        return;
    choose_times(view, &plot);
    ht_auto_free struct ht_usage *highs = ht_new(struct ht_usage, (size_t)plot.width);
    bool has_shape = model->usage.count > 1;
    if (has_shape)
        take_highs(model, &plot, highs);
    int64_t most = 0;
    for (const struct ht_usage *high = highs; high < highs + plot.width; high++)
        most = ht_max(most, ht_max(high->heap_high_bytes, high->resident_high_bytes));
    plot.top_bytes = round_size((double)most);
    if (!has_shape)
        plot.top_bytes = round_size((double)model->overview.peak_resident_bytes);
    bool is_now = model->query.selection.view == HT_VIEW_END && !model->reader->has_ended;
    if (has_shape && ht_top_has_moment(model) && !is_now && model->activity.profile.time_ns)
        plot.marked = column_of(&plot, (double)model->activity.profile.time_ns);
    for (int level = 0; level < plot.height; level++)
        draw_level(&plot, band.end - 2 - level, level, highs);
    draw_axis(&plot, band.end - 1);
    if (has_shape && plot.height > 1)
        draw_stages(model, &plot, band, highs);
    struct ht_pen pen = {plot.canvas, band.start + plot.height / 2, plot.left, plot.left + plot.width};
    if (!has_shape && model->reader->has_ended)
        ht_pen_put_centred(&pen, HT_INK_FAINT, "Too short for a timeline.");
}
