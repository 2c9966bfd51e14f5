#include "base/lines.h"

#include "base/text.h"
#include "base/units.h"

#define SPACE " \t\n\v\f\r"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

bool ht_lines_init(struct ht_lines *lines, ht_buffer *text, struct ht_error *error) {
    size_t length = text->count;
    ht_vector_push(text, 0);
    char *start = (char *)text->items;
    if (strlen(start) < length)
        return ht_fail(error, "it is not UTF-8 text, since it has a zero byte; if it is UTF-16, save it as UTF-8");
    if (length > HT_MOST_TEXT_FILE_BYTES)
        return ht_fail(error, "it is larger than %s", ht_size_label(HT_MOST_TEXT_FILE_BYTES).text);
    *lines = (struct ht_lines){start + (ht_starts_with(start, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0)};
    return true;
}

char *ht_lines_next(struct ht_lines *lines) {
    while (*lines->next) {
        char *line = lines->next, *end = line + strcspn(line, "\r\n");
        lines->next = end + (ht_starts_with(end, "\r\n") ? 2 : *end != '\0');
        lines->number++;
        *end = '\0';
        line = ht_trimmed(line);
        if (*line && *line != '#')
            return line;
    }
    return NULL;
}

char *ht_trimmed(char *text) {
    text += strspn(text, SPACE);
    for (size_t length = strlen(text); length && strchr(SPACE, text[length - 1]);)
        text[--length] = '\0';
    return text;
}
