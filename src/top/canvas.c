#include "top/canvas.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <fcntl.h>
#include <langinfo.h>
#include <locale.h>
#include <sys/ioctl.h>
#include <wchar.h>

#include "base/memory.h"
#include "base/text.h"
#include "report/text/screen.h"
#include "top/terminfo.h"

enum { ESCAPE_DELAY_MS = 50, MOST_CELLS_ACROSS = 2000, DEFAULT_COLOUR = -1, LEAST_COLUMNS_IN_RULE = 12 };

// Each colour reads on light and on dark backgrounds.
static const struct {
    short rich[2], basic[2]; // Foreground and background, among 256 colours and among 8.
    attr_t always, with_basic, without_colour;
} inks[HT_INK_COUNT] = {
    [HT_INK_PLAIN] = {{DEFAULT_COLOUR, DEFAULT_COLOUR}, {DEFAULT_COLOUR, DEFAULT_COLOUR}},
    [HT_INK_STRONG] = {{DEFAULT_COLOUR, DEFAULT_COLOUR}, {DEFAULT_COLOUR, DEFAULT_COLOUR}, A_BOLD},
    [HT_INK_FAINT] = {{244, DEFAULT_COLOUR}, {DEFAULT_COLOUR, DEFAULT_COLOUR}, 0, A_DIM, A_DIM},
    [HT_INK_ACCENT] = {{37, DEFAULT_COLOUR}, {COLOR_CYAN, DEFAULT_COLOUR}},
    [HT_INK_GOOD] = {{71, DEFAULT_COLOUR}, {COLOR_GREEN, DEFAULT_COLOUR}},
    [HT_INK_WARNING] = {{172, DEFAULT_COLOUR}, {COLOR_YELLOW, DEFAULT_COLOUR}, 0, 0, A_BOLD},
    [HT_INK_SELECTED] = {{231, 24}, {COLOR_BLACK, COLOR_CYAN}, 0, 0, A_REVERSE},
    [HT_INK_HEAP] = {{37, DEFAULT_COLOUR}, {COLOR_CYAN, DEFAULT_COLOUR}},
    [HT_INK_RESIDENT] = {{60, DEFAULT_COLOUR}, {COLOR_BLUE, DEFAULT_COLOUR}},
    [HT_INK_UNTOUCHED] = {{23, DEFAULT_COLOUR}, {COLOR_MAGENTA, DEFAULT_COLOUR}},
    [HT_INK_HEAP_ON_RESIDENT] = {{37, 60}, {COLOR_CYAN, COLOR_BLUE}},
    [HT_INK_HEAP_ON_UNTOUCHED] = {{37, 23}, {COLOR_CYAN, COLOR_MAGENTA}},
};

// The locale that the user names may not be installed, as often over ssh.
static bool use_utf8(void) {
    static const char *const names[] = {"", "C.UTF-8", "en_US.UTF-8"};
    for (size_t i = 0; i < HT_COUNT(names); i++)
        if (setlocale(LC_CTYPE, names[i]) && strcmp(nl_langinfo(CODESET), "UTF-8") == 0)
            return true;
    setlocale(LC_CTYPE, "C");
    return false;
}

bool ht_canvas_init(struct ht_canvas *canvas, struct ht_tty *tty, struct ht_error *error) {
    struct ht_terminal terminal = ht_terminal_at(tty->out_fd);
    *canvas = (struct ht_canvas){.tty = tty, .has_colour = terminal.has_colour, .kind = ht_terminfo_find(tty, error)};
    if (!canvas->kind)
        return false;
    canvas->is_ascii = terminal.is_ascii || ht_starts_with(canvas->kind, "vt") || !use_utf8();
    return true;
}

static FILE *stream_on(int fd, const char *mode) {
    ht_auto_close int copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    FILE *stream = copy < 0 ? NULL : fdopen(copy, mode);
    if (stream)
        ht_take_fd(&copy);
    return stream;
}

static void set_up_inks(struct ht_canvas *canvas) {
    canvas->has_colour = canvas->has_colour && has_colors() && start_color() == OK && use_default_colors() == OK &&
                         COLORS >= 8 && COLOR_PAIRS > HT_INK_COUNT;
    // With direct colour the numbers are not those of a palette.
    bool is_rich = COLORS == 256;
    for (int ink = 0; ink < HT_INK_COUNT; ink++) {
        const short *colours = is_rich ? inks[ink].rich : inks[ink].basic;
        attr_t attributes = inks[ink].without_colour;
        if (canvas->has_colour && init_pair((short)(ink + 1), colours[0], colours[1]) == OK)
            attributes = COLOR_PAIR(ink + 1) | (is_rich ? 0 : inks[ink].with_basic);
        canvas->attributes[ink] = attributes | inks[ink].always;
    }
}

static bool start_curses(struct ht_canvas *canvas, struct ht_error *error) {
    canvas->in = stream_on(canvas->tty->in_fd, "r");
    canvas->out = stream_on(canvas->tty->out_fd, "w");
    canvas->screen = canvas->in && canvas->out ? newterm(canvas->kind, canvas->out, canvas->in) : NULL;
    if (!canvas->screen)
        return ht_fail(error, "cannot take over the terminal");
    cbreak();
    noecho();
    nodelay(stdscr, true);
    keypad(stdscr, true);
    leaveok(stdscr, true);
    typeahead(-1);
    set_escdelay(ESCAPE_DELAY_MS);
    curs_set(0);
    set_up_inks(canvas);
    return true;
}

bool ht_canvas_show(struct ht_canvas *canvas, struct ht_error *error) {
    if (canvas->tty->is_taken)
        return true;
    tcgetattr(canvas->tty->out_fd, &canvas->tty->modes);
    canvas->tty->is_taken = true;
    if (!canvas->screen)
        return start_curses(canvas, error);
    def_shell_mode();
    doupdate();
    keypad(stdscr, true);
    return true;
}

void ht_canvas_hide(struct ht_canvas *canvas) {
    if (canvas->tty->is_taken && canvas->screen) {
        endwin();
        fflush(canvas->out);
    }
    canvas->tty->is_taken = false;
}

void ht_canvas_deinit(struct ht_canvas *canvas) {
    ht_canvas_hide(canvas);
    if (canvas->screen)
        delscreen(canvas->screen);
    if (canvas->in)
        fclose(canvas->in);
    if (canvas->out)
        fclose(canvas->out);
}

void ht_canvas_begin(struct ht_canvas *canvas) {
    struct winsize size = {0};
    ioctl(canvas->tty->out_fd, TIOCGWINSZ, &size);
    int rows = ht_min(size.ws_row, MOST_CELLS_ACROSS), columns = ht_min(size.ws_col, MOST_CELLS_ACROSS);
    if (rows && columns && is_term_resized(rows, columns)) {
        resize_term(rows, columns);
        clearok(curscr, true);
    }
    canvas->rows = LINES;
    canvas->columns = COLS;
    erase();
}

void ht_canvas_send(const struct ht_canvas *canvas) {
    if (canvas->tty->is_taken)
        refresh();
}

void ht_canvas_force_redraw(const struct ht_canvas *canvas) {
    if (!canvas->tty->is_taken || !ht_tty_is_ours(canvas->tty))
        return;
    reset_prog_mode();
    clearok(curscr, true);
}

// Terminals send more sequences than their descriptions list, and their letters must not be taken for commands.
static enum ht_key key_after_escape(void) {
    static const char letters[] = "ABDC..HF"; // In the order of `enum ht_key`.
    int byte = getch();
    if (byte != '[' && byte != 'O') {
        if (byte != ERR)
            ungetch(byte);
        return HT_KEY_ESCAPE;
    }
    do
        byte = getch();
    while (byte >= ' ' && byte < '@');
    const char *found = byte >= 'A' && byte <= 'Z' ? strchr(letters, byte) : NULL;
    return found ? HT_KEY_UP + (unsigned)(found - letters) : HT_KEY_OTHER;
}

enum ht_key ht_canvas_key(const struct ht_canvas *canvas) {
    static const wint_t codes[] = {KEY_UP, KEY_DOWN, KEY_LEFT, KEY_RIGHT, KEY_PPAGE, KEY_NPAGE, KEY_HOME, KEY_END};
    wint_t code;
    int kind = canvas->tty->is_taken ? get_wch(&code) : ERR;
    if (kind == ERR)
        return HT_KEY_NONE;
    if (code == (kind == OK ? '\r' : KEY_ENTER))
        return HT_KEY_ENTER;
    if (code == (kind == OK ? '\b' : KEY_BACKSPACE))
        return HT_KEY_BACKSPACE;
    if (kind == OK && code == HT_KEY_ESCAPE)
        return key_after_escape();
    if (kind == OK)
        return code && code < HT_KEY_UP ? (enum ht_key)code : HT_KEY_OTHER;
    unsigned index = 0;
    while (index < HT_COUNT(codes) && codes[index] != code)
        index++;
    return HT_KEY_UP + index;
}

// One character as it is drawn: itself, or its number where the terminal cannot show it.
struct mark {
    wchar_t text[sizeof "\\U0010ffff"];
    int width;
};

static struct mark next_mark(const struct ht_canvas *canvas, const char **printable) {
    struct ht_character character = ht_text_decode(*printable, SIZE_MAX);
    uint32_t code = character.code;
    *printable += character.length;
    struct mark mark = {{(wchar_t)code}, canvas->is_ascii && code >= 0x80 ? -1 : wcwidth((wchar_t)code)};
    if (mark.width < 0)
        mark.width = swprintf(mark.text, HT_COUNT(mark.text), code > 0xffff ? L"\\U%08x" : L"\\u%04x", code);
    return mark;
}

static int width_of_printable(const struct ht_canvas *canvas, const char *printable) {
    int width = 0;
    while (*printable && width <= MOST_CELLS_ACROSS)
        width += next_mark(canvas, &printable).width;
    return width;
}

int ht_canvas_width(const struct ht_canvas *canvas, const char *text) {
    ht_auto_free char *printable = ht_text_printable(text);
    return width_of_printable(canvas, printable);
}

const char *ht_pen_put_part(struct ht_pen *pen, enum ht_ink ink, const char *printable) {
    bool is_visible = move(pen->row, pen->column) == OK;
    attrset((int)pen->canvas->attributes[pen->is_selected ? HT_INK_SELECTED : ink]);
    for (const char *next = printable; *next; printable = next) {
        struct mark mark = next_mark(pen->canvas, &next);
        if (mark.width > ht_pen_room(pen))
            break;
        if (is_visible)
            addwstr(mark.text);
        pen->column += mark.width;
    }
    return printable;
}

void ht_pen_put(struct ht_pen *pen, enum ht_ink ink, const char *text) {
    ht_auto_free char *printable = ht_text_printable(text);
    bool is_cut = width_of_printable(pen->canvas, printable) > ht_pen_room(pen);
    const char *ellipsis = is_cut ? ht_glyph(pen->canvas, "…", "..") : "";
    int reserved = width_of_printable(pen->canvas, ellipsis);
    pen->end -= reserved;
    ht_pen_put_part(pen, ink, printable);
    pen->end += reserved;
    ht_pen_put_part(pen, ink, ellipsis);
}

void ht_pen_put_left(struct ht_pen *pen, enum ht_ink ink, int width, const char *text) {
    struct ht_pen cell = *pen;
    cell.end = ht_min(pen->end, pen->column + width);
    ht_pen_put(&cell, ink, text);
    pen->column += width;
}

void ht_pen_put_right(struct ht_pen *pen, enum ht_ink ink, int width, const char *text) {
    int spare = width - ht_canvas_width(pen->canvas, text), gap = ht_max(spare, 0);
    pen->column += gap;
    ht_pen_put_left(pen, ink, width - gap, text);
}

void ht_pen_put_centred(struct ht_pen *pen, enum ht_ink ink, const char *text) {
    int spare = ht_pen_room(pen) - ht_canvas_width(pen->canvas, text);
    pen->column += ht_max(spare, 0) / 2;
    ht_pen_put(pen, ink, text);
}

void ht_pen_repeat(struct ht_pen *pen, enum ht_ink ink, int count, const char *glyph) {
    for (; count > 0; count--)
        ht_pen_put_part(pen, ink, glyph);
}

struct ht_pen ht_pen_in_rule(const struct ht_canvas *canvas, int row) {
    struct ht_pen pen = ht_pen_at(canvas, row), rule = pen;
    ht_pen_repeat(&rule, HT_INK_FAINT, ht_pen_room(&rule), ht_glyph(canvas, "─", "-"));
    pen.column += 1;
    pen.end -= 1;
    return pen;
}

void ht_pen_put_in_rule(struct ht_pen *pen, enum ht_ink ink, const char *words) {
    if (!*words || ht_pen_room(pen) < LEAST_COLUMNS_IN_RULE)
        return;
    ht_pen_put(pen, ink, " ");
    pen->end--;
    ht_pen_put(pen, ink, words);
    pen->end++;
    ht_pen_put(pen, ink, " ");
    pen->column += 2;
}
