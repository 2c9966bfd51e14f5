#include "top/holders.h"

#include "base/hash.h"
#include "profile/objects/choice.h"
#include "report/objects/names.h"
#include "top/walk.h"

enum { MOST_DETAILS = 4, MOST_DEPTH = 6, SIZE_COLUMNS = 11, INDENT = 2 };

struct line {
    enum { HOLDER, TYPE, ALLOCATING_LINE } kind;
    char *text;
    int64_t bytes;
    int depth;
    uint32_t place;   // Of an allocating line.
    ht_identity path; // Of a holder: its key among the model's folds.
    bool is_open;
};

// It is made anew for each key and each drawing, since a growing capture may have a new snapshot.
struct outline {
    uint32_t snapshot;
    struct ht_holder_cut cut;
    HT_VECTOR(struct line) lines;
};

static void outline_deinit(struct outline *outline) {
    ht_vector_each (line, &outline->lines)
        free(line->text);
    ht_vector_free(&outline->lines);
    ht_holder_cut_deinit(&outline->cut);
}

#define AUTO_OUTLINE __attribute__((cleanup(outline_deinit)))

static void take_snapshot(struct outline *outline, const struct ht_top_model *model) {
    *outline = (struct outline){ht_choose_snapshot(model->query.capture, &model->query.selection)};
    if (outline->snapshot)
        ht_holder_cut_init(&outline->cut, (struct ht_snapshot_source){&model->stacks, outline->snapshot},
                           (struct ht_snapshot_source){0});
}

static ht_identity path_of(const char *name, int depth) {
    return ht_hash_mix(ht_hash_bytes(name, strlen(name)) + (uint64_t)depth) | 1;
}

static void add_details(struct outline *outline, const struct ht_holder_row *row, int depth) {
    for (size_t i = 0; i < ht_min(row->types.count, (size_t)MOST_DETAILS); i++) {
        const struct ht_held_type *type = &row->types.items[i];
        ht_auto_free char *name = ht_held_type_label(&outline->cut.holdings, type);
        ht_vector_push(&outline->lines,
                       (struct line){TYPE, ht_format("%s of %s", ht_count_label(type->held.count).text, name),
                                     type->held.bytes, depth});
    }
    for (size_t i = 0; i < ht_min(row->lines.count, (size_t)MOST_DETAILS) && row->lines.items[i].bytes; i++) {
        const struct ht_held_line *line = &row->lines.items[i];
        const struct ht_place *place = ht_place_at(line->places, line->place);
        ht_auto_free char *name = ht_line_name(line->places, place);
        ht_vector_push(&outline->lines,
                       (struct line){ALLOCATING_LINE,
                                     ht_format("from %s   %s", name, ht_place_source(line->places, place)), line->bytes,
                                     depth, line->place});
    }
}

// NOLINTNEXTLINE(misc-no-recursion): it goes no deeper than MOST_DEPTH.
static void add_holders(struct outline *outline, const struct ht_top_model *model, const ht_holder_rows *rows,
                        int depth) {
    ht_vector_each (row, rows) {
        if (!row->held.bytes && !row->held.count)
            continue;
        char *name = ht_holder_row_name(&outline->cut, row);
        struct line line = {HOLDER, name, row->held.bytes, depth, .path = path_of(name, depth)};
        line.is_open = ht_map_get(&model->folds, line.path) == HT_FOLD_OPENED;
        ht_vector_push(&outline->lines, line);
        if (!line.is_open)
            continue;
        add_details(outline, row, depth + 1);
        ht_holder_rows parts = depth < MOST_DEPTH ? ht_holder_parts(&outline->cut, row) : (ht_holder_rows){0};
        add_holders(outline, model, &parts, depth + 1);
        ht_holder_rows_free(&parts);
    }
}

static void outline_init(struct outline *outline, struct ht_top_view *view) {
    ht_top_refresh(&view->model);
    take_snapshot(outline, &view->model);
    add_holders(outline, &view->model, &outline->cut.rows, 0);
    view->holder_cursor = ht_min(view->holder_cursor, ht_max(outline->lines.count, (size_t)1) - 1);
}

char *ht_holder_of_line(const struct ht_top_model *model, uint32_t place) {
    AUTO_OUTLINE struct outline outline;
    take_snapshot(&outline, model);
    const struct ht_holder_row *best = NULL;
    int64_t most = 0;
    ht_vector_each (row, &outline.cut.rows) {
        ht_vector_each (line, &row->lines) {
            best = line->place == place && line->bytes > most ? row : best;
            most = line->place == place ? ht_max(most, line->bytes) : most;
        }
    }
    return best && ht_holder_row_kind(&outline.cut, best) != HT_HOLDER_SMALL ? ht_holder_row_name(&outline.cut, best)
                                                                             : NULL;
}

void ht_holders_open(struct ht_top_view *view) {
    struct ht_top_model *model = &view->model;
    ht_top_refresh(model);
    if (!ht_choose_snapshot(model->query.capture, &model->query.selection)) {
        view->message = "there is no snapshot of who holds it; record with --objects";
        return;
    }
    const struct ht_top_line *chosen = ht_top_chosen(model);
    ht_auto_free char *name = chosen && model->nav.by == HT_BY_LINE ? ht_holder_of_line(model, chosen->member) : NULL;
    if (name)
        *ht_map_insert(&model->folds, path_of(name, 0)) = HT_FOLD_OPENED;
    AUTO_OUTLINE struct outline outline;
    outline_init(&outline, view);
    view->page = HT_PAGE_HOLDERS;
    view->holder_cursor = 0;
    view->page_shift = 0;
    for (size_t index = 0; name && index < outline.lines.count; index++)
        if (outline.lines.items[index].path == path_of(name, 0))
            view->holder_cursor = index;
}

void ht_holders_press(struct ht_top_view *view, int key, ptrdiff_t distance) {
    AUTO_OUTLINE struct outline outline;
    outline_init(&outline, view);
    if (!outline.lines.count)
        return;
    const struct line *line = &outline.lines.items[view->holder_cursor];
    bool opens = key == HT_KEY_RIGHT || key == 'l' || (key == HT_KEY_ENTER && !line->is_open);
    bool closes = key == HT_KEY_LEFT || key == 'h' || (key == HT_KEY_ENTER && line->is_open);
    if (distance) {
        view->holder_cursor = (size_t)ht_max((ptrdiff_t)view->holder_cursor + distance, 0);
    } else if (line->kind == HOLDER && (opens || (closes && line->is_open))) {
        *ht_map_insert(&view->model.folds, line->path) = opens ? HT_FOLD_OPENED : HT_FOLD_CLOSED;
    } else if (line->kind == ALLOCATING_LINE && opens) {
        view->page = HT_PAGE_MAIN;
        ht_walk_to_line(&view->model, line->place);
    } else if (closes) {
        while (line->depth && outline.lines.items[view->holder_cursor].depth >= line->depth)
            view->holder_cursor--;
    }
}

static void draw_line(const struct ht_top_view *view, int row, const struct line *line, bool is_chosen) {
    const struct ht_canvas *canvas = &view->canvas;
    struct ht_pen pen = ht_pen_at(canvas, row), whole = {canvas, row, 0, canvas->columns, true};
    pen.is_selected = is_chosen;
    if (is_chosen) {
        ht_pen_put(&whole, HT_INK_PLAIN, ">");
        ht_pen_repeat(&whole, HT_INK_PLAIN, ht_pen_room(&whole), " ");
    }
    ht_pen_put_right(&pen, line->kind == HOLDER ? HT_INK_STRONG : HT_INK_FAINT, SIZE_COLUMNS,
                     ht_size_label(line->bytes).text);
    pen.column += INDENT * (line->depth + 1);
    const char *fold = line->is_open ? ht_glyph(canvas, "▾", "-") : ht_glyph(canvas, "▸", "+");
    ht_pen_put_left(&pen, HT_INK_FAINT, INDENT, line->kind == HOLDER ? fold : "");
    ht_spell_arrows(line->text, (struct ht_terminal){.is_ascii = *ht_glyph(canvas, "", "ascii")});
    ht_pen_put(&pen, line->kind == HOLDER ? HT_INK_ACCENT : HT_INK_PLAIN, line->text);
}

void ht_holders_draw(struct ht_top_view *view, struct ht_band band) {
    AUTO_OUTLINE struct outline outline;
    outline_init(&outline, view);
    const struct ht_snapshot *snapshot = &view->model.query.capture->snapshots.items[outline.snapshot];
    ht_auto_free char *heading = ht_format("holders of %s at %s", ht_size_label(outline.cut.total.bytes).text,
                                           ht_duration_label(snapshot->time_ns).text);
    struct ht_pen pen = ht_pen_in_rule(&view->canvas, band.start++);
    ht_pen_put_in_rule(&pen, HT_INK_STRONG, heading);
    ptrdiff_t cursor = (ptrdiff_t)view->holder_cursor;
    view->page_rows = ht_max(band.end - band.start, 1);
    view->page_shift = ht_max(ht_min(view->page_shift, cursor), cursor + 1 - view->page_rows);
    for (size_t index = (size_t)view->page_shift; band.start < band.end && index < outline.lines.count; index++)
        draw_line(view, band.start++, &outline.lines.items[index], index == view->holder_cursor);
}
