// Who holds the memory, for people.
#include "profile/short_names.h"
#include "report/diff/report.h"
#include "report/objects/report.h"
#include "report/text/parts.h"
#include "report/text/table.h"

enum { USUAL_ROWS = 10, FIGURES_WIDTH = 16 };
enum cell { SIZE, SHARE, PATH, MOSTLY, LINE, CELL_COUNT };

static struct ht_label with_sign(const struct ht_objects *objects, int64_t value, struct ht_label label_of(int64_t)) {
    const char *plus = objects->old.id && value ? "+" : "";
    struct ht_label label;
    snprintf(label.text, sizeof label.text, "%s%.30s", value < 0 ? "-" : plus,
             label_of(value < 0 ? ht_minus(0, value) : value).text);
    return label;
}

static struct ht_label size_cell(const struct ht_objects *objects, int64_t bytes) {
    return with_sign(objects, bytes, ht_size_label);
}

static char *mostly(const struct ht_objects *objects, const struct ht_holder_row *row) {
    if (!row->types.count)
        return ht_copy_text("");
    const struct ht_held_type *type = &row->types.items[0];
    ht_auto_free char *label = type->name ? ht_held_type_label(&objects->cut.holdings, type)
                                          : ht_copy_text(type->held.count == 1 ? "native block" : "native blocks");
    int64_t each = type->held.count > 1 && !type->shape ? type->held.bytes / type->held.count : 0;
    bool tells_size = each >= (int64_t)HT_KIB;
    return ht_format("%s %s%s%s", with_sign(objects, type->held.count, ht_count_label).text, label,
                     tells_size ? " of " : "", tells_size ? ht_size_label(each).text : "");
}

// A line that made little of a row would mislead, and so may the one sample in a small row.
static char *main_line(const struct ht_objects *objects, const struct ht_holder_row *row) {
    const double least_samples = 3;
    const struct ht_run *run = ht_capture_run(objects->query->capture);
    if (run->level != HT_LEVEL_EXACT && fabs((double)row->held.bytes) / least_samples < (double)run->sample_bytes)
        return ht_copy_text("");
    const struct ht_held_line *line = row->lines.items;
    double share = row->lines.count && row->held.bytes ? (double)line->bytes / (double)row->held.bytes : 0;
    if (share < 0.2)
        return ht_copy_text("");
    ht_auto_free char *name = ht_line_name(line->places, ht_place_at(line->places, line->place));
    return share < 0.7 ? ht_format("%s (%s)", name, ht_share_label(line->bytes, row->held.bytes).text)
                       : ht_copy_text(name);
}

// The caller frees each cell.
static void fill_cells(const struct ht_screen *screen, const struct ht_objects *objects,
                       const struct ht_shown_holder *shown, char **cells) {
    int64_t bytes = objects->holding ? shown->holding_bytes : shown->row->held.bytes;
    cells[SIZE] = ht_copy_text(size_cell(objects, bytes).text);
    cells[SHARE] = ht_copy_text(objects->old.id ? "" : ht_share_label(bytes, objects->cut.total.bytes).text);
    cells[PATH] = ht_holder_row_name(&objects->cut, shown->row);
    ht_spell_arrows(cells[PATH], screen->terminal);
    cells[MOSTLY] = mostly(objects, shown->row);
    cells[LINE] = objects->holding ? ht_copy_text("") : main_line(objects, shown->row);
}

static bool fits(const struct ht_text_table *table, size_t columns) {
    enum { GAP = 3 };
    size_t width = FIGURES_WIDTH;
    for (enum cell cell = PATH; cell < CELL_COUNT; cell++) {
        size_t widest = strlen(table->columns[cell].heading);
        for (size_t i = cell; i < table->cells.count; i += CELL_COUNT)
            widest = ht_max(widest, ht_screen_width_of(table->cells.items[i]));
        width += GAP + widest;
    }
    return width <= columns;
}

static void put_figure(struct ht_screen *screen, enum ht_tone tone, const char *text, size_t end) {
    ht_screen_move_to(screen, end - ht_min(strlen(text), end));
    ht_screen_put(screen, tone, text);
}

// A path is never cut. Where the table would not fit, what a row holds goes under its path.
static void write_in_two_lines(struct ht_screen *screen, struct ht_text_table *table) {
    enum { SIZE_END = 11, INDENT = FIGURES_WIDTH + 2 };
    put_figure(screen, HT_TONE_FAINT, table->columns[SIZE].heading, SIZE_END);
    ht_screen_move_to(screen, INDENT);
    ht_screen_put(screen, HT_TONE_FAINT, table->columns[PATH].heading);
    ht_screen_new_line(screen);
    for (size_t first = 0; first < table->cells.count; first += CELL_COUNT) {
        char *const *cells = table->cells.items + first;
        put_figure(screen, HT_TONE_STRONG, cells[SIZE], SIZE_END);
        put_figure(screen, HT_TONE_PLAIN, cells[SHARE], FIGURES_WIDTH);
        ht_screen_words(screen, HT_TONE_ACCENT, INDENT, cells[PATH]);
        ht_screen_new_line(screen);
        ht_auto_free char *details = ht_format("%s%s%s", cells[MOSTLY], *cells[LINE] ? ", from " : "", cells[LINE]);
        if (!*details)
            continue;
        ht_screen_words(screen, HT_TONE_FAINT, INDENT + 2, details);
        ht_screen_new_line(screen);
    }
    ht_vector_each (cell, &table->cells)
        free(*cell);
    ht_vector_free(&table->cells);
}

static void show_holders(struct ht_screen *screen, const struct ht_objects *objects, size_t count) {
    struct ht_text_table table = {
        .columns = {[SIZE] = {objects->old.id ? "change" : "holds", HT_TONE_STRONG, .is_number = true},
                    [SHARE] = {.is_number = true, .is_close = true},
                    [PATH] = {"holder", HT_TONE_ACCENT},
                    [MOSTLY] = {"mostly"},
                    [LINE] = {"allocated at"}},
        .column_count = CELL_COUNT};
    ht_vector_resize(&table.cells, count * CELL_COUNT);
    for (size_t i = 0; i < count; i++)
        fill_cells(screen, objects, &objects->shown.items[i], table.cells.items + i * CELL_COUNT);
    if (fits(&table, screen->terminal.columns))
        ht_text_table_finish(&table, screen);
    else
        write_in_two_lines(screen, &table);
}

static void show_types(struct ht_screen *screen, const struct ht_objects *objects, size_t count) {
    struct ht_text_table table = {.columns = {{objects->old.id ? "change" : "size", HT_TONE_STRONG, .is_number = true},
                                              {.is_number = true, .is_close = true},
                                              {"count", .is_number = true},
                                              {"type", HT_TONE_ACCENT, .weight = 1}},
                                  .column_count = 4};
    for (size_t i = 0; i < count; i++) {
        const struct ht_held_type *type = &objects->cut.types.items[i];
        bool is_change = objects->old.id;
        ht_text_table_add(&table, size_cell(objects, type->held.bytes).text);
        ht_text_table_add(&table, is_change ? "" : ht_share_label(type->held.bytes, objects->cut.total.bytes).text);
        ht_text_table_add(&table, with_sign(objects, type->held.count, ht_count_label).text);
        ht_text_table_take(&table, ht_held_type_label(&objects->cut.holdings, type));
    }
    ht_text_table_finish(&table, screen);
}

static int64_t bytes_of_row(const struct ht_objects *objects, size_t index) {
    if (objects->by == HT_OBJECTS_BY_TYPE)
        return objects->cut.types.items[index].held.bytes;
    return objects->holding ? objects->shown.items[index].holding_bytes : objects->shown.items[index].row->held.bytes;
}

// Unless a number was asked for, crumbs are left out.
static size_t rows_to_show(const struct ht_objects *objects) {
    enum { LEAST_ROWS = 3 };
    const double crumb = 0.002;
    size_t count = ht_objects_row_count(objects, USUAL_ROWS);
    while (!objects->query->top_rows && count > LEAST_ROWS &&
           fabs((double)bytes_of_row(objects, count - 1)) < crumb * fabs((double)bytes_of_row(objects, 0)))
        count--;
    return count;
}

static void show_the_rest(struct ht_screen *screen, const struct ht_objects *objects, size_t shown) {
    bool is_of_types = objects->by == HT_OBJECTS_BY_TYPE;
    size_t all = is_of_types ? objects->cut.types.count : objects->shown.count;
    int64_t bytes = 0;
    for (size_t i = shown; i < all; i++)
        bytes = ht_plus(bytes, bytes_of_row(objects, i));
    if (shown == all)
        return;
    ht_screen_phrase(screen, HT_TONE_FAINT, "and %s in %s", size_cell(objects, bytes).text,
                     ht_counted((int64_t)(all - shown), is_of_types ? "more type" : "more holder").text);
    ht_screen_new_line(screen);
}

static void show_garbage(struct ht_screen *screen, const struct ht_objects *objects) {
    enum { MOST_NAMED = 4 };
    const struct ht_holder_cut *cut = &objects->cut;
    int64_t bytes = ht_holder_row_of_kind(cut, HT_HOLDER_GARBAGE)->held.bytes;
    if (bytes <= cut->total.bytes / 100 || !cut->cycle_types.count)
        return;
    // The classes are what a programmer can change, so they come before the containers between them.
    ht_auto_vector ht_buffer names = {0};
    for (size_t pass = 0, named = 0; pass < 2; pass++) {
        ht_vector_each (type, &cut->cycle_types) {
            const char *name = ht_held_type_name(&cut->holdings, type);
            if ((strchr(name, '.') == NULL) != pass || named++ >= MOST_NAMED)
                continue;
            ht_put_bytes(&names, ", ", names.count ? 2 : 0);
            ht_put_bytes(&names, name, strlen(name));
        }
    }
    ht_auto_free char *text =
        ht_format("%s waits for the collector, in cycles of %.*s. Break those, and it is freed at "
                  "once",
                  ht_size_label(bytes).text, (int)names.count, (const char *)names.items);
    ht_screen_new_line(screen);
    ht_show_remark(screen, "garbage", text);
}

static void show_lost(struct ht_screen *screen, const struct ht_objects *objects) {
    const struct ht_holder_row *lost = ht_holder_row_of_kind(&objects->cut, HT_HOLDER_LOST);
    if (lost->held.bytes <= 0 || objects->old.id)
        return;
    ht_auto_free char *text =
        ht_format("nothing points to %s in %s; heaptide leaks has their lines", ht_size_label(lost->held.bytes).text,
                  ht_counted(lost->held.count, "block").text);
    ht_screen_new_line(screen);
    ht_show_remark(screen, "lost", text);
}

char *ht_objects_headline(const struct ht_objects *objects) {
    const struct ht_snapshot *snapshot = ht_source_snapshot(objects->source);
    struct ht_held total = objects->cut.total;
    struct ht_label old = ht_size_label(total.old_bytes), new = ht_size_label(ht_plus(total.old_bytes, total.bytes));
    if (objects->old.id && objects->old_stacks.places.capture != objects->query->capture)
        return ht_format("went from %s to %s: %s", old.text, new.text, size_cell(objects, total.bytes).text);
    if (objects->old.id)
        return ht_format("went from %s at %s to %s at %s: %s", old.text,
                         ht_duration_label(ht_source_snapshot(objects->old)->time_ns).text, new.text,
                         ht_duration_label(snapshot->time_ns).text, size_cell(objects, total.bytes).text);
    struct ht_label count = ht_counted(total.count, snapshot->has_python ? "object" : "block");
    if (snapshot->reason == HT_SNAPSHOT_ASKED && objects->query->capture->snapshots.count <= 2)
        return ht_format("holds %s in %s", ht_size_label(total.bytes).text, count.text);
    return ht_format("at %s%s: %s in %s", snapshot->reason == HT_SNAPSHOT_END ? "its end, " : "",
                     ht_duration_label(snapshot->time_ns).text, ht_size_label(total.bytes).text, count.text);
}

void ht_write_objects(FILE *out, const struct ht_objects *objects, struct ht_terminal terminal) {
    enum { LEAST_COMMAND_COLUMNS = 24 };
    struct ht_screen screen = {out, terminal};
    const struct ht_capture *capture = objects->query->capture;
    const struct ht_process *process = ht_snapshot_owner(capture, objects->source.id);
    ht_auto_free char *headline = ht_objects_headline(objects);
    ht_auto_free char *pid = capture->processes.count > 2 ? ht_format("(pid %u) ", process->pid) : NULL;
    ht_auto_free char *rest = ht_format("%s%s", pid ? pid : "", headline);
    size_t taken = strlen("heaptide:  ") + strlen(rest);
    ht_screen_put(&screen, HT_TONE_PLAIN, "heaptide: ");
    ht_screen_put_cut(&screen, HT_TONE_STRONG, ht_short_command(capture, process),
                      ht_max(terminal.columns, taken + LEAST_COMMAND_COLUMNS) - taken);
    ht_screen_words(&screen, HT_TONE_PLAIN, HT_MARGIN, rest);
    ht_screen_new_line(&screen);
    if (objects->holding) {
        ht_screen_phrase(&screen, HT_TONE_ACCENT, "only what was allocated at or under %s", objects->holding);
        ht_screen_new_line(&screen);
    }
    size_t count = rows_to_show(objects);
    if (count) {
        ht_screen_new_line(&screen);
        (objects->by == HT_OBJECTS_BY_TYPE ? show_types : show_holders)(&screen, objects, count);
        show_the_rest(&screen, objects, count);
    }
    if (!objects->holding) {
        show_garbage(&screen, objects);
        show_lost(&screen, objects);
    }
    ht_show_remarks(&screen, capture, &objects->notes);
}

void ht_write_objects_diff_markdown(FILE *out, const struct ht_objects *objects) {
    const struct ht_holder_cut *cut = &objects->cut;
    ht_auto_free char *headline = ht_objects_headline(objects);
    fprintf(out, "### heaptide: what is held %s\n", headline);
    if (objects->limit)
        fprintf(out, "\n- Limit: %s, %s\n", objects->limit,
                ht_gate_markdown(objects->is_above_limit, objects->blind_spot));
    size_t count = rows_to_show(objects);
    if (count)
        fprintf(out, "\n| change | objects | %s |\n|--:|--:|:--|\n", ht_objects_by_choices.names[objects->by]);
    for (size_t i = 0; i < count; i++) {
        bool is_type = objects->by == HT_OBJECTS_BY_TYPE;
        struct ht_held held = is_type ? cut->types.items[i].held : objects->shown.items[i].row->held;
        ht_auto_free char *name = is_type ? ht_held_type_label(&cut->holdings, &cut->types.items[i])
                                          : ht_holder_row_name(cut, objects->shown.items[i].row);
        fprintf(out, "| **%s** | %s | ", size_cell(objects, held.bytes).text,
                with_sign(objects, held.count, ht_count_label).text);
        ht_put_markdown_code(out, name, true);
        fputs(" |\n", out);
    }
    // Notes are in our own words.
    ht_vector_each (note, &objects->notes)
        fprintf(out, "\n> Note: %s.\n", note->text);
}
