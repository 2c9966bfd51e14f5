// The pages of text: help, notes, and the program's output.
#include "base/text.h"
#include "top/view.h"

enum { KEY_COLUMNS = 15, GUTTER_COLUMNS = 8, BYTES_PER_ROW = 1024 };

// An entry without keys is a heading.
static const struct {
    const char *keys, *words;
} help[] = {
    {"up down j k", "move; also Page Up, Page Down, Home and End"},
    {"enter", "callers and callees; of a thread or a process, its lines"},
    {"right left l h", "open and close a branch of the tree"},
    {"esc", "go back"},
    {"t", "the tree of all stacks, or the table again"},
    {"H", "who holds the line's memory, if there is a snapshot"},
    {"s S r", "sort by the next or the previous column; reverse"},
    {"g G", "group by line, function, file, package, thread, process..."},
    {"v V", "view: live, peak, allocated, temporary, resident, cpu, wall"},
    {"/", "filter by name or source text"},
    {"f", "frames: useful, mine or all"},
    {"[ ]", "step back and forward in time; { and } take long steps"},
    {"w z", "the span of the rates; zoom the graph to that span"},
    {"a", "all processes, threads and times again"},
    {"p space", "pause the screen; the recording goes on"},
    {"o i", "under run --live: the program's output; type to it"},
    {"!", "notes and warnings"},
    {"q", "quit; the program goes on"},
    {NULL, ""},
    {NULL, "Columns"},
    {"first", "the view's bytes or time, and their share of the total"},
    {"growth", "the trend of the live bytes; in colour if steady and large"},
    {"alloc rate", "all that was allocated in the span, even if freed since"},
    {"cpu", "100% is one processor; record with --cpu to have it"},
    {"in the table", "a stack counts for your innermost line in it"},
    {"in a tree", "a stack counts for every line that it passes through"},
    {NULL, ""},
    {NULL, "Graph"},
    {"", "The heap is in front, and resident memory shows above it."},
    {"", "Heap above resident memory is in a third shade: it is untouched."},
};

ht_notes ht_top_notes(const struct ht_top_model *model) {
    const struct ht_capture *capture = model->query.capture;
    ht_notes notes = {0};
    for (size_t id = 1; id < capture->warnings.count; id++)
        ht_note(&notes, "%s", ht_capture_string(capture, capture->warnings.items[id].text));
    ht_vector_each (note, &model->findings.notes)
        ht_note_of(&notes, note->kind, "%s", note->text);
    return notes;
}

// Returns how many of `count` lines are out of sight at the end from which the page is counted.
static size_t take_shift(struct ht_top_view *view, size_t count, struct ht_band band) {
    view->page_rows = ht_max(band.end - band.start, 1);
    view->page_shift = ht_max(ht_min(view->page_shift, (ptrdiff_t)count - view->page_rows), 0);
    return (size_t)view->page_shift;
}

static void draw_help(struct ht_top_view *view, struct ht_band band) {
    size_t next = take_shift(view, HT_COUNT(help), band);
    for (int row = band.start; row < band.end && next < HT_COUNT(help); row++, next++) {
        struct ht_pen pen = ht_pen_at(&view->canvas, row);
        if (help[next].keys && *help[next].keys)
            ht_pen_put_left(&pen, HT_INK_ACCENT, KEY_COLUMNS + 1, help[next].keys);
        ht_pen_put(&pen, help[next].keys ? HT_INK_PLAIN : HT_INK_STRONG, help[next].words);
    }
}

// Appends the rows that the text takes in the room that the pen has.
static void wrap(struct ht_pen pen, const char *text, bool keeps_words, ht_notes *rows) {
    ht_auto_free char *printable = ht_text_printable(text);
    const char *start = printable;
    do {
        struct ht_pen off_screen = {pen.canvas, -1, pen.column, pen.end};
        const char *end = ht_pen_put_part(&off_screen, HT_INK_PLAIN, start);
        const char *space = keeps_words && *end ? memrchr(start, ' ', (size_t)(end - start) + 1) : NULL;
        if (end == start)
            end += strlen(start);
        ht_note(rows, "%.*s", (int)((space ? space : end) - start), start);
        start = space ? space + 1 : end;
    } while (*start);
}

static void draw_rows(struct ht_pen first, int end_row, const ht_notes *rows, size_t next) {
    for (; first.row < end_row && next < rows->count; first.row++, next++) {
        struct ht_pen pen = first;
        ht_pen_put_part(&pen, HT_INK_PLAIN, rows->items[next].text);
    }
}

static void draw_notes(struct ht_top_view *view, struct ht_band band) {
    HT_AUTO_NOTES ht_notes notes = ht_top_notes(&view->model), rows = {0};
    struct ht_pen pen = ht_pen_at(&view->canvas, band.start);
    if (!notes.count)
        ht_note(&notes, "There are none.");
    ht_vector_each (note, &notes) {
        wrap(pen, note->text, true, &rows);
        wrap(pen, "", true, &rows);
    }
    draw_rows(pen, band.end, &rows, take_shift(view, rows.count, band));
}

static void draw_heading(const struct ht_canvas *canvas, int row, const char *words) {
    struct ht_pen pen = ht_pen_in_rule(canvas, row);
    ht_pen_put_in_rule(&pen, HT_INK_STRONG, words);
}

// Beside the output under the table. Returns a pen for the first row's text.
static struct ht_pen draw_gutter(const struct ht_canvas *canvas, struct ht_band band) {
    struct ht_pen pen = {0};
    for (int row = band.end - 1; row >= band.start; row--) {
        pen = ht_pen_at(canvas, row);
        ht_pen_put_right(&pen, HT_INK_FAINT, GUTTER_COLUMNS, row == band.start ? "output" : "");
        ht_pen_put(&pen, HT_INK_FAINT, ht_glyph(canvas, " │ ", " | "));
    }
    return pen;
}

void ht_top_draw_page(struct ht_top_view *view, struct ht_band band) {
    draw_heading(&view->canvas, band.start++, view->page == HT_PAGE_HELP ? "help" : "notes");
    if (view->page == HT_PAGE_HELP)
        draw_help(view, band);
    else
        draw_notes(view, band);
}

void ht_top_draw_output(struct ht_top_view *view, struct ht_band band) {
    bool is_page = view->page == HT_PAGE_OUTPUT;
    if (is_page)
        draw_heading(&view->canvas, band.start++, "output");
    struct ht_pen pen = is_page ? ht_pen_at(&view->canvas, band.start) : draw_gutter(&view->canvas, band);
    size_t height = (size_t)ht_max(band.end - band.start, 0), shift = is_page ? (size_t)ht_max(view->page_shift, 0) : 0;
    ht_auto_vector ht_buffer text = {0};
    ht_backlog_recent_lines(view->backlog, (height + ht_min(shift, HT_BACKLOG_RECENT_BYTES)) * BYTES_PER_ROW, &text);
    HT_AUTO_NOTES ht_notes rows = {0};
    for (size_t at = 0; at < text.count; at += strlen((const char *)text.items + at) + 1)
        wrap(pen, (const char *)text.items + at, false, &rows);
    size_t end = rows.count - (is_page ? take_shift(view, rows.count, band) : 0);
    draw_rows(pen, band.end, &rows, end - ht_min(end, height));
}
