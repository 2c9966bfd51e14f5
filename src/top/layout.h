// Which columns the table has on a screen of this width, and how wide each is.
#pragma once

#include "top/view.h"

enum { HT_COLUMN_GAP = 2, HT_INDENT = 2, HT_BAR_COLUMNS = 8 };

#define HT_SOURCE_HEADING "source"

// The first are the gauges of the same numbers.
enum ht_figure_column {
    HT_COLUMN_VALUE,
    HT_COLUMN_GROWTH,
    HT_COLUMN_ALLOCATION,
    HT_COLUMN_CPU,
    HT_COLUMN_SHARE,
    HT_COLUMN_BAR,
    HT_COLUMN_COUNT
};

struct ht_layout {
    const struct ht_top_view *view;
    int widths[HT_COLUMN_COUNT]; // 0 leaves a column out.
    int name_width, source_width, origin_width;
    uint32_t hidden_depth; // A deep tree is moved to the left by this many levels.
};

// For the lines that are in sight.
struct ht_layout ht_layout_of(const struct ht_top_view *view, const struct ht_top_line *lines, size_t count);

// With the gap before the names.
int ht_figures_width(const struct ht_layout *layout);

// With the mark of a branch.
int ht_line_indent(const struct ht_layout *layout, const struct ht_top_line *line);

const char *ht_line_source(const struct ht_top_model *model, const struct ht_top_line *line);

// Where most of a line came from, for the caller to free. NULL if that says nothing.
char *ht_line_origin(const struct ht_top_model *model, const struct ht_top_line *line);
