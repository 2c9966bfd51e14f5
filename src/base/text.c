#include "base/text.h"

#include "base/bytes.h"

struct range {
    uint32_t first, last;
};

static bool is_within(uint32_t code, const struct range *ranges, size_t count) {
    for (size_t i = 0; i < count && code >= ranges[i].first; i++)
        if (code <= ranges[i].last)
            return true;
    return false;
}

struct ht_character ht_text_decode(const char *text, size_t most_bytes) {
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    struct ht_character single = {bytes[0], 1, bytes[0] >= 0x80};
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return single;
    unsigned length = 2U + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (unsigned i = 1; i < length; i++) {
        if (i == most_bytes || (bytes[i] & 0xc0) != 0x80)
            return single;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    bool is_valid = code >= least[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
    return is_valid ? (struct ht_character){code, length, false} : single;
}

// Controls, marks and overrides of direction, and separators of lines and paragraphs.
static bool steers(uint32_t code) {
    static const struct range ranges[] = {{0, 0x1f},        {0x7f, 0x9f},     {0x61c, 0x61c},
                                          {0x200e, 0x200f}, {0x2028, 0x202e}, {0x2066, 0x2069}};
    return is_within(code, ranges, HT_COUNT(ranges));
}

// The main blocks of combining and of East Asian wide characters. wcwidth would need a locale, which may be missing.
static size_t columns_of(uint32_t code) {
    static const struct range combining[] = {{0x300, 0x36f},   {0x1ab0, 0x1aff}, {0x1dc0, 0x1dff}, {0x200b, 0x200d},
                                             {0x20d0, 0x20ff}, {0x3099, 0x309a}, {0xfe00, 0xfe0f}, {0xfe20, 0xfe2f}};
    static const struct range wide[] = {{0x1100, 0x115f},   {0x2e80, 0xa4cf},   {0xac00, 0xd7a3},  {0xf900, 0xfaff},
                                        {0xfe30, 0xfe6f},   {0xff00, 0xff60},   {0xffe0, 0xffe6},  {0x1f300, 0x1f64f},
                                        {0x1f680, 0x1f6ff}, {0x1f900, 0x1faff}, {0x20000, 0x3fffd}};
    if (is_within(code, combining, HT_COUNT(combining)))
        return 0;
    return is_within(code, wide, HT_COUNT(wide)) ? 2 : 1;
}

static void put_spelled_out(ht_buffer *out, struct ht_character character) {
    char escape[16];
    if (character.code == '\n' || character.code == '\t')
        snprintf(escape, sizeof escape, "\\%c", character.code == '\n' ? 'n' : 't');
    else if (character.length == 1)
        snprintf(escape, sizeof escape, "\\x%02x", character.code);
    else
        snprintf(escape, sizeof escape, "\\u%04x", character.code);
    ht_put_bytes(out, escape, strlen(escape));
}

// The length of the start of the text that needs no care anywhere. That is all of most texts.
static size_t plain_length(const char *text) {
    size_t length = 0;
    while (text[length] >= ' ' && text[length] <= '~' && text[length] != '"' && text[length] != '\\')
        length++;
    return length;
}

char *ht_text_printable(const char *text) {
    ht_buffer out = {0};
    ht_vector_reserve(&out, strlen(text) + 1);
    ht_put_bytes(&out, text, plain_length(text));
    text += out.count;
    while (*text) {
        struct ht_character character = ht_text_decode(text, SIZE_MAX);
        if (character.is_invalid || steers(character.code))
            put_spelled_out(&out, character);
        else
            ht_put_bytes(&out, text, character.length);
        text += character.length;
    }
    ht_vector_push(&out, 0);
    return (char *)out.items;
}

char *ht_text_for_collapsed(const char *text) {
    char *printable = ht_text_printable(text);
    for (char *semicolon = printable; (semicolon = strchr(semicolon, ';'));)
        *semicolon = ',';
    return printable;
}

void ht_text_write_json(FILE *out, const char *text) {
    putc_unlocked('"', out);
    size_t plain = plain_length(text);
    fwrite_unlocked(text, 1, plain, out);
    text += plain;
    while (*text) {
        struct ht_character character = ht_text_decode(text, SIZE_MAX);
        if (*text == '"' || *text == '\\')
            putc_unlocked('\\', out);
        if (character.is_invalid || steers(character.code))
            fprintf(out, "\\u%04x", character.is_invalid ? 0xfffd : character.code);
        else
            fwrite_unlocked(text, 1, character.length, out);
        text += character.length;
    }
    putc_unlocked('"', out);
}

size_t ht_text_width(const char *text) {
    size_t width = 0;
    for (; *text; text += ht_text_decode(text, SIZE_MAX).length)
        width += columns_of(ht_text_decode(text, SIZE_MAX).code);
    return width;
}

size_t ht_text_fitting(const char *text, size_t columns) {
    size_t length = 0;
    while (text[length]) {
        struct ht_character character = ht_text_decode(text + length, SIZE_MAX);
        if (columns_of(character.code) > columns)
            break;
        columns -= columns_of(character.code);
        length += character.length;
    }
    return length;
}

const char *ht_variable(const char *name) {
    const char *value = getenv(name);
    return value ? value : "";
}
