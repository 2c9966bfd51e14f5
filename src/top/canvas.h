// The full screen and the keyboard, through ncurses, which no other file sees. There is one canvas in a process.
// Whatever is drawn is made printable, so captured strings need no care.
#pragma once

#include <stdio.h>

#include "top/tty.h"

enum ht_ink {
    HT_INK_PLAIN,
    HT_INK_STRONG,
    HT_INK_FAINT,
    HT_INK_ACCENT,
    HT_INK_GOOD,
    HT_INK_WARNING,
    HT_INK_SELECTED,
    // The graph's layers, and where the top of the lowest meets another.
    HT_INK_HEAP,
    HT_INK_RESIDENT,
    HT_INK_UNTOUCHED,
    HT_INK_HEAP_ON_RESIDENT,
    HT_INK_HEAP_ON_UNTOUCHED,
    HT_INK_COUNT
};

// A key is one of these, or a character.
enum ht_key {
    HT_KEY_NONE = 0,
    HT_KEY_REDRAW = 'L' - '@',
    HT_KEY_ENTER = '\n',
    HT_KEY_CLEAR = 'U' - '@',
    HT_KEY_ESCAPE = 0x1b,
    HT_KEY_BACKSPACE = 0x7f,
    HT_KEY_UP = 0x110000,
    HT_KEY_DOWN,
    HT_KEY_LEFT,
    HT_KEY_RIGHT,
    HT_KEY_PAGE_UP,
    HT_KEY_PAGE_DOWN,
    HT_KEY_HOME,
    HT_KEY_END,
    HT_KEY_OTHER,
};

struct ht_canvas {
    struct ht_tty *tty;
    int rows, columns;
    bool is_ascii, has_colour;

    const char *kind; // In terminfo.
    struct screen *screen;
    FILE *in, *out;
    unsigned attributes[HT_INK_COUNT];
};

// Finds out what the terminal can do, and leaves it alone. It changes this process's locale and environment.
bool ht_canvas_init(struct ht_canvas *canvas, struct ht_tty *tty, struct ht_error *error);
void ht_canvas_deinit(struct ht_canvas *canvas);

// Show takes the terminal over and hide gives it back, any number of times. Drawing and keys need it shown.
bool ht_canvas_show(struct ht_canvas *canvas, struct ht_error *error);
void ht_canvas_hide(struct ht_canvas *canvas);

// Starts a picture, at the size that the terminal has now, and sends what has changed.
void ht_canvas_begin(struct ht_canvas *canvas);
void ht_canvas_send(const struct ht_canvas *canvas);

// The next picture is sent whole, since someone else may have written on the screen.
void ht_canvas_force_redraw(const struct ht_canvas *canvas);

// Does not wait.
enum ht_key ht_canvas_key(const struct ht_canvas *canvas);

static inline const char *ht_glyph(const struct ht_canvas *canvas, const char *unicode, const char *ascii) {
    return canvas->is_ascii ? ascii : unicode;
}

// The columns that any text will take.
int ht_canvas_width(const struct ht_canvas *canvas, const char *text);

// Writes along one row, and never past `end`.
struct ht_pen {
    const struct ht_canvas *canvas;
    int row, column, end;
    bool is_selected; // Everything is in HT_INK_SELECTED.
};

// Within the screen's margins.
static inline struct ht_pen ht_pen_at(const struct ht_canvas *canvas, int row) {
    return (struct ht_pen){canvas, row, 1, canvas->columns - 1};
}

static inline int ht_pen_room(const struct ht_pen *pen) {
    return pen->end - pen->column;
}

// Marks a cut with an ellipsis.
void ht_pen_put(struct ht_pen *pen, enum ht_ink ink, const char *text);

// Marks no cut. Returns the rest of the text, which must be printable already.
const char *ht_pen_put_part(struct ht_pen *pen, enum ht_ink ink, const char *printable);

// Sets the text to the left or to the right of the next `width` columns, and moves past them.
void ht_pen_put_left(struct ht_pen *pen, enum ht_ink ink, int width, const char *text);
void ht_pen_put_right(struct ht_pen *pen, enum ht_ink ink, int width, const char *text);

void ht_pen_put_centred(struct ht_pen *pen, enum ht_ink ink, const char *text);

void ht_pen_repeat(struct ht_pen *pen, enum ht_ink ink, int count, const char *glyph);

// Draws a rule across the screen, and returns a pen with which to set phrases into it.
struct ht_pen ht_pen_in_rule(const struct ht_canvas *canvas, int row);
void ht_pen_put_in_rule(struct ht_pen *pen, enum ht_ink ink, const char *words);
