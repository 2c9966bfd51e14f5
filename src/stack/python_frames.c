#include "stack/python_frames.h"

enum { CODE_UNIT = 2 };

// Seen from outside, a thread that has woken gives pointers that are garbage, on which only integer sums are defined.
static const void *past(const void *address, size_t bytes) {
    return (const void *)((uintptr_t)address + bytes);
}

struct line_table {
    struct ht_python_bookmark at;
    const uint8_t *end;
};

// 3.10: pairs of (bytes of bytecode, line step), where a step of -128 means "no line".
static int64_t line_from_pairs(struct line_table table, int64_t index, struct ht_python_bookmark *bookmark) {
    for (; table.at.next + 1 < table.end; table.at.next += 2) {
        *bookmark = table.at;
        int step = (ht_peek(uint8_t, table.at.next + 1) ^ 128) - 128;
        table.at.covered += ht_peek(uint8_t, table.at.next) / CODE_UNIT;
        table.at.line += step == INT8_MIN ? 0 : step;
        if (table.at.covered > index)
            return step == INT8_MIN ? 0 : table.at.line;
    }
    return 0;
}

static int64_t read_signed_varint(struct line_table *table) {
    uint64_t value = 0;
    for (unsigned shift = 0; table->at.next < table->end && shift < 36; shift += 6) {
        uint8_t byte = ht_peek(uint8_t, table->at.next++);
        value |= (uint64_t)(byte & 63) << shift;
        if (!(byte & 64))
            break;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

// 3.11 and later: entries whose first byte alone has the top bit set, and holds a kind and a length.
static int64_t line_from_entries(struct line_table table, int64_t index, struct ht_python_bookmark *bookmark) {
    enum { ONE_LINE = 10, NO_COLUMNS = 13, LONG_FORM = 14, NO_LINE = 15 };
    while (table.at.next < table.end) {
        struct ht_python_bookmark entry = table.at;
        uint8_t first = ht_peek(uint8_t, table.at.next++);
        if (!(first & 0x80))
            continue;
        int kind = first >> 3 & 15;
        if (kind == NO_COLUMNS || kind == LONG_FORM)
            table.at.line += read_signed_varint(&table);
        else if (kind >= ONE_LINE && kind != NO_LINE)
            table.at.line += kind - ONE_LINE;
        table.at.covered += (first & 7) + 1;
        if (table.at.covered > index) {
            *bookmark = entry;
            return kind == NO_LINE ? 0 : table.at.line;
        }
    }
    return 0;
}

static int64_t instruction_index(const struct ht_python_layout *layout, const void *frame, const void *code) {
    if (layout->minor == 10)
        return ht_python_field(int32_t, frame, layout->frame_position);
    const char *bytecode = past(code, layout->code_size);
    if (layout->frame_copy) {
        size_t copy = ht_python_field(uint32_t, frame, layout->frame_copy);
        bytecode = ht_python_pointer(ht_python_pointer(code, layout->code_copies),
                                     HT_PYTHON_COPIES_ENTRIES + copy * sizeof(void *));
    }
    return (intptr_t)(ht_python_field(uintptr_t, frame, layout->frame_position) - (uintptr_t)bytecode) / CODE_UNIT;
}

bool ht_python_location(const struct ht_python_layout *layout, const void *frame, struct ht_python_bookmark *bookmark,
                        struct ht_python_location *location) {
    const void *code = ht_python_code(layout, frame);
    int64_t index = instruction_index(layout, frame, code);
    if (layout->code_first_traceable && index < ht_python_field(int32_t, code, layout->code_first_traceable))
        return false;

    const char *bytes = past(ht_python_pointer(code, layout->code_line_table), layout->object_header);
    const uint8_t *start = past(bytes, HT_PYTHON_BYTES_DATA);
    int64_t line = ht_python_field(int32_t, code, layout->code_first_line);
    struct line_table table = {{start, line}, past(start, ht_python_field(size_t, bytes, HT_PYTHON_SIZE))};
    if (bookmark->next && bookmark->covered <= index)
        table.at = *bookmark;
    if (index >= 0)
        line =
            layout->minor == 10 ? line_from_pairs(table, index, bookmark) : line_from_entries(table, index, bookmark);
    uint32_t flags = ht_python_field(uint32_t, code, layout->code_flags);
    *location = (struct ht_python_location){.name = ht_python_pointer(code, layout->code_name),
                                            .file = ht_python_pointer(code, layout->code_file),
                                            .line = line > 0 ? (uint32_t)line : 0,
                                            .is_coroutine = flags & HT_PYTHON_CODE_IS_COROUTINE};
    return true;
}

static size_t encode_utf8(uint32_t point, char *out) {
    // File names that are not UTF-8 carry their raw bytes as these lone surrogates.
    if (point < 0x80 || (point >= 0xdc80 && point <= 0xdcff)) {
        *out = (char)point;
        return 1;
    }
    size_t length = 2 + (size_t)(point >= 0x800) + (size_t)(point >= 0x10000);
    for (size_t i = length - 1; i; i--, point >>= 6)
        out[i] = (char)(0x80 | (point & 0x3f));
    *out = (char)(0xf00 >> length | point);
    return length;
}

struct ht_python_characters ht_python_characters(const struct ht_python_layout *layout, const void *string) {
    enum { KIND = 7, COMPACT = 8, ASCII = 16 };
    uint32_t state =
        ht_python_field(uint32_t, string, layout->object_header + HT_PYTHON_STRING_STATE) >> layout->string_kind_shift;
    bool is_ascii = (state & COMPACT) && (state & ASCII);
    return (struct ht_python_characters){(const char *)string + (is_ascii ? layout->ascii_data : layout->compact_data),
                                         ht_python_field(size_t, string, layout->object_header + HT_PYTHON_SIZE),
                                         is_ascii ? 1 : state & KIND, is_ascii, !(state & COMPACT)};
}

size_t ht_python_string(const struct ht_python_layout *layout, const void *string, char *out, size_t capacity) {
    enum { LONGEST_ENCODING = 4 };
    struct ht_python_characters characters = ht_python_characters(layout, string);
    size_t length = 0, width = characters.width;
    if (characters.is_ascii) {
        length = ht_min(characters.count, capacity);
        ht_peek_bytes(out, characters.start, length);
        return length;
    }
    const char *data = characters.is_apart ? ht_python_pointer(characters.start, 0) : characters.start;
    for (size_t i = 0; data && i < characters.count && length + LONGEST_ENCODING <= capacity; i++) {
        uint32_t point = 0;
        ht_peek_bytes(&point, past(data, i * width), ht_min(width, sizeof point));
        length += encode_utf8(point, out + length);
    }
    return length;
}
