#include "report/text/screen.h"

#include <math.h>
#include <stdarg.h>
#include <sys/ioctl.h>

#include "base/text.h"

enum { DEFAULT_COLUMNS = 100, LEAST_COLUMNS = 40, MOST_COLUMNS = 1000, PHRASE_GAP = 4 };

// With no locale at all, as in most containers, the terminal at the other end is still likely to speak UTF-8.
static bool locale_is_ascii(void) {
    static const char *const names[] = {"LC_ALL", "LC_CTYPE", "LANG"};
    for (size_t i = 0; i < HT_COUNT(names); i++) {
        const char *locale = ht_variable(names[i]);
        if (*locale)
            return !strcasestr(locale, "utf");
    }
    return false;
}

struct ht_terminal ht_terminal_at(int fd) {
    struct winsize size = {0};
    bool is_terminal = ioctl(fd, TIOCGWINSZ, &size) == 0;
    size_t columns = strtoul(ht_variable("COLUMNS"), NULL, 10);
    if (!columns)
        columns = size.ws_col ? size.ws_col : DEFAULT_COLUMNS;
    return (struct ht_terminal){
        .columns = ht_min(ht_max(columns, LEAST_COLUMNS), MOST_COLUMNS),
        .has_colour = is_terminal && !*ht_variable("NO_COLOR") && strcmp(ht_variable("TERM"), "dumb") != 0,
        .is_ascii = locale_is_ascii(),
    };
}

size_t ht_screen_width_of(const char *text) {
    ht_auto_free char *printable = ht_text_printable(text);
    return ht_text_width(printable);
}

void ht_screen_put(struct ht_screen *screen, enum ht_tone tone, const char *text) {
    static const char *const codes[] = {
        [HT_TONE_STRONG] = "1", [HT_TONE_FAINT] = "2", [HT_TONE_ACCENT] = "36", [HT_TONE_WARNING] = "33"};
    ht_auto_free char *printable = ht_text_printable(text);
    if (screen->terminal.has_colour && tone != HT_TONE_PLAIN)
        fprintf(screen->out, "\033[%sm%s\033[0m", codes[tone], printable);
    else
        fputs(printable, screen->out);
    screen->column += ht_text_width(printable);
}

char *ht_screen_cut(const struct ht_screen *screen, const char *text, size_t columns) {
    ht_auto_free char *printable = ht_text_printable(text);
    const char *ellipsis = ht_text_width(printable) > columns ? ht_ellipsis(screen->terminal) : "";
    if (columns < ht_text_width(ellipsis))
        return ht_copy_text("");
    return ht_format("%.*s%s", (int)ht_text_fitting(printable, columns - ht_text_width(ellipsis)), printable, ellipsis);
}

void ht_screen_put_cut(struct ht_screen *screen, enum ht_tone tone, const char *text, size_t columns) {
    ht_auto_free char *cut = ht_screen_cut(screen, text, columns);
    if (*cut)
        ht_screen_put(screen, tone, cut);
}

void ht_screen_move_to(struct ht_screen *screen, size_t column) {
    for (; screen->column < column; screen->column++)
        fputc(' ', screen->out);
}

void ht_screen_new_line(struct ht_screen *screen) {
    fputc('\n', screen->out);
    screen->column = 0;
    screen->line++;
}

// Leaves a gap after what the line has, or starts the next line at `indent`.
static void make_room(struct ht_screen *screen, size_t width, size_t gap, size_t indent) {
    if (screen->column > indent && screen->column + gap + width > screen->terminal.columns)
        ht_screen_new_line(screen);
    ht_screen_move_to(screen, screen->column > indent ? screen->column + gap : indent);
}

void ht_screen_phrase(struct ht_screen *screen, enum ht_tone tone, const char *format, ...) {
    char phrase[2 * 4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase, sizeof phrase, format, arguments);
    va_end(arguments);
    make_room(screen, ht_screen_width_of(phrase), PHRASE_GAP, HT_MARGIN);
    ht_screen_put(screen, tone, phrase);
}

void ht_screen_words(struct ht_screen *screen, enum ht_tone tone, size_t indent, const char *text) {
    ht_auto_free char *words = ht_text_printable(text);
    char *rest;
    for (const char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        // Of a path that no line can hold, the end says the most.
        size_t room = screen->terminal.columns - indent;
        const char *name = ht_text_width(word) > room ? strrchr(word, '/') : NULL;
        ht_auto_free char *shown = name ? ht_format("%.*s...%s", *word == '(', word, name) : ht_copy_text(word);
        make_room(screen, ht_text_width(shown), 1, indent);
        ht_screen_put_cut(screen, tone, shown, room);
    }
}

char *ht_sparkline(struct ht_terminal terminal, const int64_t *values, size_t count) {
    static const char *const bars[][8] = {{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"},
                                          {"_", ".", ":", "-", "=", "+", "*", "#"}};
    int64_t highest = 1;
    for (size_t i = 0; i < count; i++)
        highest = ht_max(highest, values[i]);
    char *line = ht_new(char, strlen("█") * count + 1), *end = line;
    for (size_t i = 0; i < count; i++)
        end = stpcpy(end, bars[terminal.is_ascii][lround(7 * (double)ht_max(values[i], 0) / (double)highest)]);
    return line;
}
