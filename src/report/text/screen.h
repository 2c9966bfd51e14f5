// Lays out text for people. Whatever is passed in is made printable, so captured strings need no care.
#pragma once

#include <stdio.h>

#include "base/vector.h"

struct ht_terminal {
    size_t columns;
    bool has_colour, is_ascii;
};

// What suits the descriptor and the environment: COLUMNS, NO_COLOR, TERM and the locale.
struct ht_terminal ht_terminal_at(int fd);

static inline const char *ht_ellipsis(struct ht_terminal terminal) {
    return terminal.is_ascii ? "..." : "…";
}

enum ht_tone { HT_TONE_PLAIN, HT_TONE_STRONG, HT_TONE_FAINT, HT_TONE_ACCENT, HT_TONE_WARNING };

struct ht_screen {
    FILE *out;
    struct ht_terminal terminal;
    size_t column; // Where the next text goes.
    size_t line;   // How many have been ended.
};

#define HT_MARGIN ((size_t)2)

// Writes text as it comes, however long.
void ht_screen_put(struct ht_screen *screen, enum ht_tone tone, const char *text);

// At most `columns` of the text, with an ellipsis for a cut. The caller frees the first; the second writes it.
char *ht_screen_cut(const struct ht_screen *screen, const char *text, size_t columns);
void ht_screen_put_cut(struct ht_screen *screen, enum ht_tone tone, const char *text, size_t columns);

// Writes a phrase some way after the last one, or on a new line if it does not fit there. It is never broken.
HT_PRINTF(3) void ht_screen_phrase(struct ht_screen *screen, enum ht_tone tone, const char *format, ...);

// Writes words, breaking lines between them. Further lines start at `indent`.
void ht_screen_words(struct ht_screen *screen, enum ht_tone tone, size_t indent, const char *text);

void ht_screen_move_to(struct ht_screen *screen, size_t column);
void ht_screen_new_line(struct ht_screen *screen);

// The columns that any text will take.
size_t ht_screen_width_of(const char *text);

// One bar for each value, as high as its share of the highest. The caller frees it.
char *ht_sparkline(struct ht_terminal terminal, const int64_t *values, size_t count);
