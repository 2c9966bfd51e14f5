// The model's lines, as a table or a tree, under their headings and their total.
#include "base/clock.h"
#include "profile/short_names.h"
#include "top/holders.h"
#include "top/layout.h"

enum { ROWS_FOR_TOTAL = 4, LEAST_ORIGIN_COLUMNS = 28 };

#define LEAST_NOTABLE_SHARE 0.005

// Growth stands out if it is steady, and comes to this share of the peak over the rates' window.
#define STRIKING_GROWTH 0.01

static struct ht_label percent(double share) {
    struct ht_label label = {"<1%"};
    if (share >= LEAST_NOTABLE_SHARE)
        snprintf(label.text, sizeof label.text, "%.0f%%", 100 * fmin(share, 99.99));
    return label;
}

static void put_bar(struct ht_pen *pen, int width, double share) {
    static const char *const ends[] = {"", "╸"};
    int halves = (int)round(2 * HT_BAR_COLUMNS * fmin(share, 1));
    struct ht_pen bar = *pen;
    bar.column++;
    pen->column += width;
    if (!width)
        return;
    ht_pen_repeat(&bar, HT_INK_HEAP, halves / 2, ht_glyph(pen->canvas, "━", "="));
    ht_pen_put(&bar, HT_INK_HEAP, ht_glyph(pen->canvas, ends[halves % 2], ""));
}

static void put_rate(struct ht_pen *pen, enum ht_ink ink, int width, double bytes_per_second, bool has_sign) {
    int64_t rate = ht_whole(bytes_per_second);
    ht_auto_free char *text = ht_format("%s%s/s", has_sign && rate > 0 ? "+" : "", ht_size_label(rate).text);
    ht_pen_put_right(pen, ink, width, rate ? text : "");
}

static enum ht_ink growth_ink(const struct ht_top_model *model, const struct ht_gauges *gauges) {
    double grown = ht_steady_change(gauges);
    if (fabs(grown) <= STRIKING_GROWTH * (double)model->overview.peak.tally.bytes)
        return HT_INK_FAINT;
    return grown > 0 ? HT_INK_WARNING : HT_INK_GOOD;
}

static void put_figures(const struct ht_layout *layout, struct ht_pen *pen, const struct ht_gauges *gauges,
                        bool has_bar) {
    const struct ht_top_model *model = &layout->view->model;
    const int *widths = layout->widths;
    double value = gauges->of[HT_GAUGE_VALUE], cpu = gauges->of[HT_GAUGE_CPU];
    double share = value > 0 ? value / model->activity.total.of[HT_GAUGE_VALUE] : 0;
    enum ht_ink ink = share >= LEAST_NOTABLE_SHARE ? HT_INK_STRONG : HT_INK_PLAIN;
    ht_pen_put_right(pen, value > 0 ? ink : HT_INK_FAINT, widths[HT_COLUMN_VALUE],
                     ht_value_label(model->query.selection.view, ht_whole(value)).text);
    ht_pen_put_right(pen, HT_INK_FAINT, widths[HT_COLUMN_SHARE], value > 0 ? percent(share).text : "");
    put_bar(pen, widths[HT_COLUMN_BAR], has_bar ? share : 0);
    put_rate(pen, growth_ink(model, gauges), widths[HT_COLUMN_GROWTH], gauges->of[HT_GAUGE_GROWTH], true);
    put_rate(pen, HT_INK_PLAIN, widths[HT_COLUMN_ALLOCATION], gauges->of[HT_GAUGE_ALLOCATION], false);
    ht_pen_put_right(pen, HT_INK_PLAIN, widths[HT_COLUMN_CPU], cpu > 0 ? percent(cpu).text : "");
    pen->column += HT_COLUMN_GAP;
}

enum { LEAST_POSITION_COLUMNS = 14 };

// The user's own code is in colour.
static void put_name(const struct ht_top_model *model, struct ht_pen *pen, const struct ht_top_line *line) {
    const struct ht_places *places = &model->stacks.places;
    enum ht_grouping by = model->nav.by;
    ht_auto_free char *name = ht_group_name(places, by, line->member);
    bool is_own = ht_top_is_own(model, line->member);
    enum ht_ink ink = line->kind == HT_LINE_FOCUS ? HT_INK_STRONG : HT_INK_PLAIN;
    struct ht_place place = *ht_place_at(places, by <= HT_BY_FUNCTION ? line->member : 0);
    place.line = by == HT_BY_LINE ? place.line : 0;
    ht_auto_free char *position = ht_short_position(places, &place);
    char *space = by == HT_BY_PROCESS || by == HT_BY_TASK ? strchr(name, ' ') : name + strnlen(name, strlen(position));
    if (space == name || !space || *space != ' ') {
        ht_pen_put(pen, is_own && *name != '[' ? HT_INK_ACCENT : ink, name);
        return;
    }
    *space = '\0';
    int room = ht_max(ht_pen_room(pen) - 1 - ht_canvas_width(pen->canvas, space + 1), LEAST_POSITION_COLUMNS);
    ht_auto_free char *shorter = ht_name_within(name, (size_t)room, ht_glyph(pen->canvas, "…", "..."));
    ht_pen_put(pen, is_own ? HT_INK_ACCENT : HT_INK_FAINT, shorter);
    pen->column++;
    ht_pen_put(pen, ink, space + 1);
}

static void draw_line(const struct ht_layout *layout, int row, const struct ht_top_line *line) {
    const struct ht_top_model *model = &layout->view->model;
    const struct ht_canvas *canvas = &layout->view->canvas;
    struct ht_pen pen = ht_pen_at(canvas, row), whole = {canvas, row, 0, canvas->columns, true};
    pen.is_selected = (size_t)(line - model->lines.items) == model->cursor;
    if (pen.is_selected) {
        ht_pen_put(&whole, HT_INK_PLAIN, ">");
        ht_pen_repeat(&whole, HT_INK_PLAIN, ht_pen_room(&whole), " ");
    }
    if (ht_top_line_is_heading(line)) {
        pen.column += ht_figures_width(layout);
        ht_pen_put(&pen, HT_INK_FAINT, line->kind == HT_LINE_CALLERS ? "called from" : "calls");
        return;
    }
    put_figures(layout, &pen, &line->gauges, true);
    struct ht_pen name = pen;
    if (ht_line_indent(layout, line)) {
        const char *fold = line->is_open ? ht_glyph(canvas, "▾", "-") : ht_glyph(canvas, "▸", "+");
        name.column += ht_min(ht_line_indent(layout, line) - HT_INDENT, ht_pen_room(&name) * 2 / 3);
        ht_pen_put_left(&name, HT_INK_FAINT, HT_INDENT, line->leads_on ? fold : "");
    }
    if (line->kind == HT_LINE_ITSELF)
        ht_pen_put(&name, HT_INK_FAINT, "itself");
    else
        put_name(model, &name, line);
    pen.column += layout->name_width + HT_COLUMN_GAP;
    // A long name takes the place of the remarks, which the row under the table still has.
    if (name.column >= pen.column)
        return;
    ht_pen_put_left(&pen, model->nav.is_tree ? HT_INK_FAINT : HT_INK_PLAIN, layout->source_width,
                    ht_line_source(model, line));
    pen.column += layout->source_width ? HT_COLUMN_GAP : 0;
    ht_auto_free char *origin = ht_line_origin(model, line);
    ht_pen_put_left(&pen, HT_INK_FAINT, layout->origin_width, origin ? origin : "");
}

static void put_heading(const struct ht_layout *layout, struct ht_pen *pen, enum ht_figure_column column,
                        const char *words) {
    const struct ht_top_model *model = &layout->view->model;
    bool is_sorted = column == (enum ht_figure_column)model->order;
    const char *arrow = model->is_reversed ? ht_glyph(pen->canvas, "↑", "^") : ht_glyph(pen->canvas, "↓", "v ");
    ht_auto_free char *text = ht_format("%s%s", is_sorted ? arrow : "", words);
    ht_pen_put_right(pen, is_sorted ? HT_INK_STRONG : HT_INK_FAINT, layout->widths[column], text);
}

static char *value_heading(const struct ht_top_model *model) {
    enum ht_view view = model->query.selection.view;
    if (view == HT_VIEW_MOMENT)
        return ht_format("at %s", ht_duration_label(model->query.selection.at_ns).text);
    if (view == HT_VIEW_END)
        return ht_copy_text(model->reader->has_ended || model->query.selection.has_window ? "at end" : "live");
    return ht_format("%s%s%s", view == HT_VIEW_PEAK ? "at " : "", ht_view_names[view],
                     ht_view_is_time(view) ? " time" : "");
}

static void draw_headings(const struct ht_layout *layout, int row) {
    const struct ht_top_model *model = &layout->view->model;
    struct ht_pen pen = ht_pen_at(&layout->view->canvas, row);
    ht_auto_free char *value = value_heading(model);
    put_heading(layout, &pen, HT_COLUMN_VALUE, value);
    pen.column += layout->widths[HT_COLUMN_SHARE] + layout->widths[HT_COLUMN_BAR];
    put_heading(layout, &pen, HT_COLUMN_GROWTH, "growth");
    put_heading(layout, &pen, HT_COLUMN_ALLOCATION, "alloc rate");
    put_heading(layout, &pen, HT_COLUMN_CPU, "cpu");
    pen.column += HT_COLUMN_GAP;
    ht_pen_put_left(&pen, HT_INK_FAINT, layout->name_width + HT_COLUMN_GAP, ht_grouping_names[model->nav.by]);
    ht_pen_put_left(&pen, HT_INK_FAINT, layout->source_width ? layout->source_width + HT_COLUMN_GAP : 0,
                    HT_SOURCE_HEADING);
    ht_pen_put_left(&pen, HT_INK_FAINT, layout->origin_width,
                    ht_callee_heading(model->nav.by, model->query.selection.view));
}

static char *rate_window_words(const struct ht_top_model *model) {
    const struct ht_activity *activity = &model->activity;
    if (activity->to_ns < ht_top_run(model)->duration_ns || (activity->from_ns && !model->rate_window_ns))
        return ht_format("%s to %s", ht_duration_label(activity->from_ns).text,
                         ht_duration_label(activity->to_ns).text);
    if (!model->rate_window_ns)
        return ht_copy_text("whole run");
    int64_t length_ns = ht_minus(activity->to_ns, activity->from_ns);
    // Ticks make it a little longer than was asked, and a figure that flickers is no help.
    length_ns = length_ns > HT_SECOND ? length_ns / HT_SECOND * HT_SECOND : length_ns;
    return ht_format("last %s", ht_round_label(ht_duration_label(ht_min(length_ns, model->rate_window_ns))).text);
}

static void draw_total(const struct ht_layout *layout, int row) {
    const struct ht_top_model *model = &layout->view->model;
    struct ht_pen pen = ht_pen_at(&layout->view->canvas, row);
    put_figures(layout, &pen, &model->total, false);
    ht_auto_free char *matches =
        ht_format("%s matching '%s'", ht_count_label((int64_t)model->lines.count).text, model->nav.filter);
    ht_pen_put(&pen, *model->nav.filter ? HT_INK_WARNING : HT_INK_STRONG, *model->nav.filter ? matches : "total");
    ht_auto_free char *span = rate_window_words(model);
    ht_auto_free char *words = ht_format("  rates: %s", span);
    bool has_rates =
        layout->widths[HT_COLUMN_GROWTH] || layout->widths[HT_COLUMN_ALLOCATION] || layout->widths[HT_COLUMN_CPU];
    if (has_rates && (int)strlen(words) <= ht_pen_room(&pen))
        ht_pen_put(&pen, HT_INK_FAINT, words);
}

static void draw_nothing(const struct ht_top_view *view, struct ht_band band) {
    const struct ht_top_model *model = &view->model;
    const char *words = model->reader->has_ended ? "Nothing was recorded for this view." : "Nothing yet.";
    if (*model->nav.filter && model->groups.count)
        words = "Nothing matches the filter.";
    else if (model->nav.focus)
        words = "No stack passes through it in this view.";
    struct ht_pen pen = ht_pen_at(&view->canvas, band.start + (band.end - band.start) / 3);
    ht_pen_put_centred(&pen, HT_INK_FAINT, words);
    pen = ht_pen_at(&view->canvas, pen.row + 1);
    if (model->reader->has_ended && model->overview.is_too_small_to_sample && !*model->nav.filter && pen.row < band.end)
        ht_pen_put_centred(&pen, HT_INK_FAINT, "A heap this small needs heaptide run --exact.");
}

static void scroll_to_cursor(struct ht_top_view *view, size_t rows) {
    size_t cursor = view->model.cursor, count = view->model.lines.count;
    view->first_line = ht_min(view->first_line, ht_min(cursor, count - ht_min(count, rows)));
    if (cursor >= view->first_line + rows)
        view->first_line = cursor + 1 - rows;
    view->page_rows = (int)rows;
}

void ht_top_draw_table(struct ht_top_view *view, struct ht_band band) {
    const struct ht_top_model *model = &view->model;
    int height = band.end - band.start, head_rows = (height > 1) + (height >= ROWS_FOR_TOTAL && model->lines.count);
    if (height < 1)
        return;
    size_t rows = (size_t)(height - head_rows);
    scroll_to_cursor(view, rows);
    const struct ht_top_line *lines = model->lines.items + view->first_line;
    size_t count = ht_min(rows, model->lines.count - view->first_line);
    struct ht_layout layout = ht_layout_of(view, lines, count);
    if (head_rows)
        draw_headings(&layout, band.start++);
    if (head_rows > 1)
        draw_total(&layout, band.start++);
    for (size_t i = 0; i < count; i++)
        draw_line(&layout, band.start + (int)i, &lines[i]);
    if (!count)
        draw_nothing(view, band);
}

// Who holds a line's memory and what removing it would save; then its source; and then who shares it.
static void put_findings(struct ht_pen *pen, const struct ht_top_model *model, const struct ht_top_line *line) {
    const struct ht_ranking *ranking = &model->findings.ranking;
    bool is_of_line = model->nav.by == HT_BY_LINE && line->kind == HT_LINE_GROUP;
    size_t row = is_of_line ? 0 : ranking->detail_count;
    while (row < ranking->detail_count && ranking->groups.items[row].member != line->member)
        row++;
    ht_auto_free char *holder = is_of_line && ht_top_has_moment(model) ? ht_holder_of_line(model, line->member) : NULL;
    ht_auto_free char *held = holder ? ht_format("held by %s", holder) : NULL;
    ht_auto_free char *saving = row < ranking->detail_count ? ht_saving_words(ranking, row) : NULL;
    ht_auto_free char *remark = ht_row_remark(ranking, row, &model->stacks.places);
    ht_pen_put_in_rule(pen, HT_INK_ACCENT, held ? held : "");
    ht_pen_put_in_rule(pen, HT_INK_WARNING, saving ? saving : "");
    ht_pen_put_in_rule(pen, HT_INK_PLAIN, ht_top_source(model, line->member));
    ht_pen_put_in_rule(pen, HT_INK_FAINT, remark ? remark : "");
}

void ht_top_draw_detail(const struct ht_top_view *view, int row) {
    const struct ht_top_model *model = &view->model;
    const struct ht_top_line *line = ht_top_chosen(model);
    struct ht_pen pen = ht_pen_in_rule(&view->canvas, row);
    if (!line || ht_top_line_is_heading(line))
        return;
    const struct ht_places *places = &model->stacks.places;
    const char *path = model->nav.by <= HT_BY_FILE ? ht_place_path(places, ht_place_at(places, line->member)) : "";
    ht_auto_free char *origin = ht_line_origin(model, line);
    ht_auto_free char *from =
        origin ? ht_format("%s %s", ht_callee_heading(model->nav.by, model->query.selection.view), origin)
               : ht_copy_text("");
    int64_t blocks = ht_whole(line->gauges.of[HT_GAUGE_BLOCKS]);
    const char *unit = ht_view_is_time(model->query.selection.view) ? "sample" : "block";
    struct ht_label count = ht_counted(blocks, unit);
    put_findings(&pen, model, line);
    if (ht_pen_room(&pen) >= ht_min((int)strlen(from) + 2, LEAST_ORIGIN_COLUMNS))
        ht_pen_put_in_rule(&pen, HT_INK_FAINT, from);
    if (blocks && (int)strlen(count.text) + 2 <= ht_pen_room(&pen))
        ht_pen_put_in_rule(&pen, HT_INK_FAINT, count.text);
    if (ht_canvas_width(&view->canvas, path) + 2 <= ht_pen_room(&pen))
        ht_pen_put_in_rule(&pen, HT_INK_FAINT, path);
}
