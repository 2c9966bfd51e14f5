#include "report/text/table.h"

#include "profile/short_names.h"

enum { GAP = 3, SPARE_NUMBER_GAP = 2, CLOSE_GAP = 1, LEAST_WIDTH = 8 };

struct layout {
    size_t starts[HT_MOST_COLUMNS], widths[HT_MOST_COLUMNS]; // A width of 0 leaves the column out.
};

void ht_text_table_take(struct ht_text_table *table, char *text) {
    ht_vector_push(&table->cells, text ? text : ht_copy_text(""));
}

void ht_text_table_add(struct ht_text_table *table, const char *text) {
    ht_text_table_take(table, ht_copy_text(text));
}

void ht_text_table_remark(struct ht_text_table *table, char *text) {
    ht_vector_resize(&table->remarks, table->cells.count / table->column_count);
    table->remarks.items[table->remarks.count - 1] = text;
}

// Returns the width of the whole.
static size_t position_columns(const struct ht_text_table *table, struct layout *layout) {
    size_t end = 0;
    for (size_t i = 0; i < table->column_count; i++) {
        if (layout->widths[i]) {
            const struct ht_column *column = &table->columns[i];
            size_t gap = column->spare && column->is_number ? SPARE_NUMBER_GAP : GAP;
            gap = column->is_close ? CLOSE_GAP : gap;
            layout->starts[i] = end ? end + gap : HT_MARGIN;
            end = layout->starts[i] + layout->widths[i];
        }
    }
    return end;
}

// Leaves out a spare column if the table is too wide even with each column at what it keeps.
static bool drop_spare(const struct ht_text_table *table, struct layout *layout, size_t columns) {
    struct layout least = *layout;
    size_t *sparest = NULL;
    for (size_t i = 0, most = 0; i < table->column_count; i++) {
        const struct ht_column *column = &table->columns[i];
        if (column->weight)
            least.widths[i] = ht_min(least.widths[i], ht_max(column->keeps, LEAST_WIDTH));
        if (layout->widths[i] && column->spare > most) {
            most = column->spare;
            sparest = &layout->widths[i];
        }
    }
    if (!sparest || position_columns(table, &least) <= columns)
        return false;
    *sparest = 0;
    return true;
}

// Narrows the column that is widest for its weight. When none can give more, drops the last. False if none is left.
static bool narrow(const struct ht_text_table *table, size_t *widths) {
    size_t *widest = NULL, *last = NULL;
    double most = 0;
    for (size_t i = 0; i < table->column_count; i++) {
        if (!table->columns[i].weight || !widths[i])
            continue;
        double excess = (double)widths[i] / table->columns[i].weight;
        excess = widths[i] > table->columns[i].keeps ? excess : excess / UINT16_MAX;
        last = &widths[i];
        if (widths[i] > LEAST_WIDTH && excess >= most) {
            most = excess;
            widest = &widths[i];
        }
    }
    if (widest)
        --*widest;
    else if (last)
        *last = 0;
    return last;
}

static struct layout lay_out(const struct ht_text_table *table, size_t columns) {
    struct layout layout = {0};
    for (size_t i = 0; i < table->column_count; i++) {
        for (size_t cell = i; cell < table->cells.count; cell += table->column_count) {
            size_t width = ht_screen_width_of(table->cells.items[cell]);
            layout.widths[i] = ht_max(layout.widths[i], ht_min(width, columns));
        }
        bool runs_on = i + 1 < table->column_count && table->columns[i + 1].is_close;
        if (layout.widths[i] && table->columns[i].heading && !runs_on)
            layout.widths[i] = ht_max(layout.widths[i], strlen(table->columns[i].heading));
    }
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].is_extra && position_columns(table, &layout) > columns)
            layout.widths[i] = 0;
    while (drop_spare(table, &layout, columns)) {
    }
    while (position_columns(table, &layout) > columns && narrow(table, layout.widths)) {
    }
    return layout;
}

static void write_headings(const struct ht_text_table *table, const struct layout *layout, struct ht_screen *screen) {
    for (size_t i = 0; i < table->column_count; i++) {
        const struct ht_column *column = &table->columns[i];
        if (!column->heading || !layout->widths[i])
            continue;
        size_t length = strlen(column->heading), end = layout->starts[i] + layout->widths[i];
        size_t start = column->is_number && length < layout->widths[i] ? end - length : layout->starts[i];
        size_t limit = screen->terminal.columns;
        for (size_t later = table->column_count - 1; later > i; later--)
            if (table->columns[later].heading && layout->widths[later])
                limit = layout->starts[later] - 1;
        ht_screen_move_to(screen, start);
        ht_screen_put_cut(screen, HT_TONE_FAINT, column->heading, limit > start ? limit - start : 0);
    }
    ht_screen_new_line(screen);
}

static void write_row(const struct ht_text_table *table, const struct layout *layout, char *const *cells,
                      struct ht_screen *screen) {
    for (size_t i = 0; i < table->column_count; i++) {
        size_t width = ht_screen_width_of(cells[i]), room = layout->widths[i];
        if (!width || !room)
            continue;
        ht_screen_move_to(screen, layout->starts[i] + (table->columns[i].is_number && width < room ? room - width : 0));
        ht_auto_free char *name =
            table->columns[i].has_paths ? ht_name_within(cells[i], room, ht_ellipsis(screen->terminal)) : NULL;
        ht_screen_put_cut(screen, table->columns[i].tone, name ? name : cells[i], room);
    }
    ht_screen_new_line(screen);
}

static void write_remark(const struct ht_text_table *table, const struct layout *layout, const char *remark,
                         struct ht_screen *screen) {
    size_t column = 0;
    while (column + 1 < table->column_count && !table->columns[column].has_paths)
        column++;
    ht_screen_move_to(screen, ht_min(layout->starts[column] + HT_MARGIN, screen->terminal.columns));
    ht_screen_put_cut(screen, HT_TONE_FAINT, remark, screen->terminal.columns - screen->column);
    ht_screen_new_line(screen);
}

void ht_text_table_finish(struct ht_text_table *table, struct ht_screen *screen) {
    HT_ASSERT(table->cells.count % table->column_count == 0);
    struct layout layout = lay_out(table, screen->terminal.columns);
    write_headings(table, &layout, screen);
    for (size_t row = 0; row < table->cells.count / table->column_count; row++) {
        write_row(table, &layout, table->cells.items + row * table->column_count, screen);
        if (row < table->remarks.count && table->remarks.items[row])
            write_remark(table, &layout, table->remarks.items[row], screen);
    }
    ht_vector_each (remark, &table->remarks)
        free(*remark);
    ht_vector_free(&table->remarks);
    ht_vector_each (cell, &table->cells)
        free(*cell);
    ht_vector_free(&table->cells);
}
