// Shares the screen's rows out, and draws the footer.
#include "top/view.h"

#include "profile/objects/choice.h"
#include "top/holders.h"

enum { ROWS_FOR_GRAPH = 16, ROWS_FOR_DETAIL = 12, ROWS_FOR_FIGURES = 7, ROWS_FOR_TITLE = 4, MOST_GRAPH_ROWS = 12 };

struct hint {
    const char *key, *ascii_key, *words;
};

// As many as fit, in order. One without words is left out.
static void put_hints(struct ht_pen *pen, const struct hint *hints, size_t count) {
    for (const struct hint *hint = hints; hint < hints + count; hint++) {
        if (!hint->words)
            continue;
        const char *key = ht_glyph(pen->canvas, hint->key, hint->ascii_key ? hint->ascii_key : hint->key);
        if (ht_canvas_width(pen->canvas, key) + 1 + (int)strlen(hint->words) > ht_pen_room(pen))
            return;
        ht_pen_put(pen, HT_INK_STRONG, key);
        pen->column++;
        ht_pen_put(pen, HT_INK_FAINT, hint->words);
        pen->column += 2;
    }
}

static void put_main_hints(const struct ht_top_view *view, struct ht_pen *pen) {
    const struct ht_top_model *model = &view->model;
    bool is_tree = model->nav.is_tree;
    bool can_go_back = model->back_stack.count || *model->nav.filter || model->query.selection.view == HT_VIEW_MOMENT;
    const char *entering = model->nav.by <= HT_BY_PACKAGE ? "calls" : "lines",
               *pausing = view->is_paused ? "go on" : "pause";
    const struct hint hints[] = {
        {"esc", NULL, can_go_back ? "back" : NULL},
        {"←→", "h l", is_tree ? "fold" : NULL},
        {"enter", NULL, is_tree ? "focus" : entering},
        {"H", NULL, ht_has_snapshots(model->query.capture) ? "holders" : NULL},
        {"s", NULL, "sort"},
        {"g", NULL, "group"},
        {"v", NULL, "view"},
        {"/", NULL, is_tree ? NULL : "filter"},
        {"p", NULL, model->reader->has_ended ? NULL : pausing},
        {"o", NULL, view->backlog ? "output" : NULL},
        {"t", NULL, is_tree ? "table" : "tree"},
        {"[ ]", NULL, "time"},
        {"f", NULL, "frames"},
        {"w", NULL, "span"},
    };
    put_hints(pen, hints, HT_COUNT(hints));
}

static void draw_footer(const struct ht_top_view *view, int row) {
    static const struct hint lasting[] = {{"?", NULL, "help"}, {"q", NULL, "quit"}};
    static const struct hint filtering[] = {{"enter", NULL, "keep"}, {"esc", NULL, "clear"}};
    static const struct hint typing[] = {{"esc", NULL, "stop typing to the program"}};
    struct ht_pen pen = ht_pen_at(&view->canvas, row), corner = pen;
    if (view->message) {
        ht_pen_put(&pen, HT_INK_WARNING, view->message);
    } else if (view->typing == HT_TYPING_INPUT) {
        put_hints(&pen, typing, HT_COUNT(typing));
    } else if (view->typing == HT_TYPING_FILTER) {
        ht_pen_put(&pen, HT_INK_STRONG, "filter: ");
        ht_pen_put(&pen, HT_INK_ACCENT, view->model.nav.filter);
        ht_pen_put(&pen, HT_INK_SELECTED, " ");
        pen.column += 3;
        put_hints(&pen, filtering, HT_COUNT(filtering));
    } else if (view->page != HT_PAGE_MAIN) {
        bool can_type = view->page == HT_PAGE_OUTPUT && view->input_fd >= 0;
        const struct hint paging[] = {{"esc", NULL, "back"},
                                      {"↑↓", "j k", "scroll"},
                                      {"enter", NULL, view->page == HT_PAGE_HOLDERS ? "open" : NULL},
                                      {"i", NULL, can_type ? "type to the program" : NULL}};
        put_hints(&pen, paging, HT_COUNT(paging));
    } else {
        int start = corner.end - (int)strlen("? help  q quit");
        corner.column = ht_max(start, corner.column);
        pen.end = corner.column - 2;
        put_hints(&corner, lasting, HT_COUNT(lasting));
        put_main_hints(view, &pen);
    }
}

static void draw_main_page(struct ht_top_view *view, struct ht_band rest) {
    int rows = view->canvas.rows;
    if (rows >= ROWS_FOR_FIGURES)
        ht_top_draw_totals(view, rest.start++);
    if (rows >= ROWS_FOR_GRAPH) {
        rest.start += rows >= ROWS_FOR_GRAPH + 6;
        int height = ht_min(rows / 4, MOST_GRAPH_ROWS);
        ht_top_draw_graph(view, (struct ht_band){rest.start, rest.start + height});
        rest.start += height + (rows >= 2 * ROWS_FOR_GRAPH);
    }
    if (rows >= ROWS_FOR_DETAIL && view->backlog && ht_backlog_added(view->backlog)) {
        int height = rows / 8;
        ht_top_draw_output(view, (struct ht_band){rest.end - height, rest.end});
        rest.end -= height;
    }
    if (rows >= ROWS_FOR_DETAIL)
        ht_top_draw_detail(view, --rest.end);
    ht_top_draw_table(view, rest);
}

void ht_top_draw(struct ht_top_view *view) {
    ht_canvas_begin(&view->canvas);
    struct ht_band rest = {0, view->canvas.rows};
    if (view->canvas.rows >= ROWS_FOR_TITLE) {
        ht_top_draw_title(view, rest.start++);
        draw_footer(view, --rest.end);
    }
    if (view->page == HT_PAGE_MAIN)
        draw_main_page(view, rest);
    else if (view->page == HT_PAGE_OUTPUT)
        ht_top_draw_output(view, rest);
    else if (view->page == HT_PAGE_HOLDERS)
        ht_holders_draw(view, rest);
    else
        ht_top_draw_page(view, rest);
    ht_canvas_send(&view->canvas);
}
