#include "top/layout.h"

#include "profile/short_names.h"

enum { LEAST_NAME_COLUMNS = 26, AMPLE_NAME_COLUMNS = 34, TREE_NAME_COLUMNS = 46 };
enum { LEAST_REMARK_COLUMNS = 16, WIDE_SCREEN = 110 };

int ht_figures_width(const struct ht_layout *layout) {
    int width = HT_COLUMN_GAP;
    for (size_t column = 0; column < HT_COLUMN_COUNT; column++)
        width += layout->widths[column];
    return width;
}

// Returns the columns that are left for names.
static int choose_figures(struct ht_layout *layout) {
    static const enum ht_figure_column first_to_go[] = {HT_COLUMN_SHARE, HT_COLUMN_ALLOCATION, HT_COLUMN_CPU,
                                                        HT_COLUMN_GROWTH};
    const struct ht_top_model *model = &layout->view->model;
    int columns = layout->view->canvas.columns - 2, *widths = layout->widths;
    // A tree's names need more room, and only the least telling figures give way to that.
    int ample = model->nav.is_tree ? TREE_NAME_COLUMNS : AMPLE_NAME_COLUMNS;
    const int wanted[] = {ample, model->nav.is_tree ? ample : LEAST_NAME_COLUMNS, LEAST_NAME_COLUMNS,
                          LEAST_NAME_COLUMNS};
    widths[HT_COLUMN_VALUE] = 11;
    widths[HT_COLUMN_SHARE] = 5;
    widths[HT_COLUMN_BAR] = columns >= WIDE_SCREEN ? HT_BAR_COLUMNS + 1 : 0;
    widths[HT_COLUMN_GROWTH] = ht_top_has_gauge(model, HT_GAUGE_GROWTH) ? 13 : 0;
    widths[HT_COLUMN_ALLOCATION] = ht_top_has_gauge(model, HT_GAUGE_ALLOCATION) ? 12 : 0;
    widths[HT_COLUMN_CPU] = ht_top_has_gauge(model, HT_GAUGE_CPU) ? 6 : 0;
    for (size_t i = 0; i < HT_COUNT(first_to_go) && columns - ht_figures_width(layout) < wanted[i]; i++)
        if (first_to_go[i] != (enum ht_figure_column)model->order)
            widths[first_to_go[i]] = 0;
    return columns - ht_figures_width(layout);
}

int ht_line_indent(const struct ht_layout *layout, const struct ht_top_line *line) {
    bool is_branch = line->kind == HT_LINE_CALL || line->kind == HT_LINE_ITSELF;
    return is_branch ? HT_INDENT * (int)(1 + line->depth - ht_min(line->depth, layout->hidden_depth)) : 0;
}

const char *ht_line_source(const struct ht_top_model *model, const struct ht_top_line *line) {
    return ht_top_line_is_heading(line) || line->kind == HT_LINE_ITSELF ? "" : ht_top_source(model, line->member);
}

char *ht_line_origin(const struct ht_top_model *model, const struct ht_top_line *line) {
    return ht_callee_name(&model->stacks.places, model->nav.by, line->main_place);
}

// Names come first, then sources, then origins.
static void share_room(struct ht_layout *layout, const struct ht_top_line *lines, size_t count, int room) {
    const struct ht_top_model *model = &layout->view->model;
    const struct ht_canvas *canvas = &layout->view->canvas;
    int name_width = 0, source_width = 0, origin_width = 0;
    for (const struct ht_top_line *line = lines; line < lines + count; line++) {
        ht_auto_free char *name = ht_group_name(&model->stacks.places, model->nav.by, line->member);
        ht_auto_free char *origin = ht_line_origin(model, line);
        int widths[] = {ht_line_indent(layout, line) + ht_canvas_width(canvas, name),
                        ht_canvas_width(canvas, ht_line_source(model, line)),
                        origin ? ht_canvas_width(canvas, origin) : 0};
        // A name with nothing beside it runs on, and one of a library should not crowd out the user's source.
        bool is_own = ht_top_is_own(model, line->member);
        if ((widths[1] || widths[2]) && (is_own || model->nav.is_tree || line == lines))
            name_width = ht_max(name_width, widths[0]);
        source_width = ht_max(source_width, widths[1]);
        origin_width = ht_max(origin_width, widths[2]);
    }
    if (source_width)
        source_width = ht_max(source_width, (int)strlen(HT_SOURCE_HEADING));
    if (origin_width)
        origin_width = ht_max(origin_width, (int)strlen(ht_callee_heading(model->nav.by, model->query.selection.view)));
    name_width = source_width || origin_width ? ht_max(name_width, LEAST_NAME_COLUMNS) : room;
    int rest = room - name_width - HT_COLUMN_GAP;
    layout->name_width = rest < LEAST_REMARK_COLUMNS ? room : name_width;
    if (rest < LEAST_REMARK_COLUMNS)
        return;
    int origin_room = source_width ? rest - HT_COLUMN_GAP - ht_min(source_width, ht_max(rest * 3 / 5, 32)) : rest;
    layout->origin_width =
        origin_room >= ht_min(origin_width, LEAST_REMARK_COLUMNS) ? ht_min(origin_width, origin_room) : 0;
    layout->source_width =
        ht_min(source_width, rest - (layout->origin_width ? layout->origin_width + HT_COLUMN_GAP : 0));
}

struct ht_layout ht_layout_of(const struct ht_top_view *view, const struct ht_top_line *lines, size_t count) {
    const struct ht_top_line *chosen = ht_top_chosen(&view->model);
    struct ht_layout layout = {view};
    int room = choose_figures(&layout);
    uint32_t most_depth = (uint32_t)ht_max(room / (3 * HT_INDENT), 1);
    layout.hidden_depth = chosen ? chosen->depth - ht_min(chosen->depth, most_depth) : 0;
    share_room(&layout, lines, count, room);
    return layout;
}
