#include "symbols/source_text.h"

#include <ctype.h>
#include <iconv.h>

#include "base/text.h"

enum { MAX_CODING_BYTES = 32 };

static const uint8_t byte_order_mark[] = {0xef, 0xbb, 0xbf}, replacement[] = {0xef, 0xbf, 0xbd};

static bool is_space(uint8_t byte) {
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

// PEP 263: a comment with "coding:" or "coding=" and a name. Python writes latin-1 and euc_jp where iconv knows latin1
// and eucjp, so the name is copied without its separators.
static bool read_coding(struct ht_cursor line, char coding[MAX_CODING_BYTES]) {
    while (line.next < line.end && is_space(*line.next))
        line.next++;
    if (line.next == line.end || *line.next != '#')
        return false;
    const uint8_t *next = memmem(line.next, ht_cursor_left(&line), "coding:", 7);
    next = next ? next : memmem(line.next, ht_cursor_left(&line), "coding=", 7);
    if (!next)
        return false;
    size_t length = 0;
    for (next += 7; next < line.end && length < MAX_CODING_BYTES - 1; next++) {
        if (isalnum(*next))
            coding[length++] = (char)tolower(*next);
        else if (*next != '-' && *next != '_' && (length || !is_space(*next)))
            break;
    }
    coding[length] = '\0';
    return length;
}

static bool find_coding(const ht_buffer *source, char coding[MAX_CODING_BYTES]) {
    const uint8_t *next = source->items, *end = next + source->count;
    for (int number = 1; number <= 2; number++) {
        const uint8_t *line_end = memchr(next, '\n', (size_t)(end - next));
        if (!line_end)
            return false;
        if (read_coding((struct ht_cursor){next, line_end}, coding))
            return true;
        next = line_end + 1;
    }
    return false;
}

// Leaves `source` as it is if the coding is unknown or does not fit it.
static void convert(ht_buffer *source, const char *coding) {
    iconv_t converter = iconv_open("UTF-8", strcmp(coding, "shiftjis") == 0 ? "sjis" : coding);
    if ((intptr_t)converter == -1)
        return;
    ht_auto_vector ht_buffer converted = {0};
    ht_vector_reserve(&converted, 3 * source->count);
    char *input = (char *)source->items, *output = (char *)converted.items;
    size_t input_left = source->count, room = converted.capacity;
    if (iconv(converter, &input, &input_left, &output, &room) != (size_t)-1) {
        source->count = 0;
        ht_put_bytes(source, converted.items, converted.capacity - room);
    }
    iconv_close(converter);
}

void ht_source_to_utf8(ht_buffer *source) {
    char coding[MAX_CODING_BYTES];
    if (source->count < sizeof byte_order_mark)
        return;
    if (memcmp(source->items, byte_order_mark, sizeof byte_order_mark) == 0) {
        source->count -= sizeof byte_order_mark;
        memmove(source->items, source->items + sizeof byte_order_mark, source->count);
    } else if (find_coding(source, coding) && strcmp(coding, "utf8") != 0) {
        convert(source, coding);
    }
}

static void copy_line(char *line, size_t capacity, const uint8_t *text, size_t length) {
    const uint8_t *end = text + length;
    while (text < end && is_space(*text))
        text++;
    while (text < end && is_space(end[-1]))
        end--;
    size_t used = 0;
    for (; text < end && *text >= ' ' && *text <= '~' && used + 1 < capacity; text++)
        line[used++] = (char)*text;
    while (text < end) {
        struct ht_character next = ht_text_decode((const char *)text, (size_t)(end - text));
        bool is_control = (next.code < ' ' && next.code != '\t') || (next.code >= 0x7f && next.code < 0xa0);
        size_t taken = next.is_invalid || is_control ? 0 : next.length, size = taken ? taken : sizeof replacement;
        if (used + size >= capacity)
            break;
        memcpy(line + used, taken ? text : replacement, size);
        used += size;
        text += ht_max(taken, 1);
    }
    line[used] = '\0';
}

struct ht_kept_line ht_keep_source_line(const uint8_t *text, size_t length, enum ht_syntax syntax) {
    char whole[4096]; // A secret may be named beyond the part that is kept.
    copy_line(whole, sizeof whole, text, length);
    ht_auto_free char *masked = ht_mask_code(whole, syntax);
    struct ht_kept_line line;
    copy_line(line.text, sizeof line.text, (const uint8_t *)masked, strlen(masked));
    return line;
}
