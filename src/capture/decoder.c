#include "capture/decoder.h"

#include <zstd.h>

#include "capture/tables.h"
#include "capture/timeline.h"

bool ht_chunk_unpack(const struct ht_chunk_header *header, const uint8_t *payload, ht_buffer *room,
                     struct ht_cursor *raw, struct ht_error *error) {
    if (header->raw_bytes > ht_min((uint64_t)header->stored_bytes * HT_CHUNK_MAX_RATIO, HT_CHUNK_MAX_RAW_BYTES))
        return ht_fail(error, "a chunk of %u bytes claims to hold %u", header->stored_bytes, header->raw_bytes);
    if (header->raw_bytes != header->stored_bytes) {
        ht_vector_reserve(room, header->raw_bytes);
        if (ZSTD_decompress(room->items, header->raw_bytes, payload, header->stored_bytes) != header->raw_bytes)
            return ht_fail(error, "a chunk does not decompress");
        payload = room->items;
    }
    *raw = (struct ht_cursor){payload, payload + header->raw_bytes};
    return true;
}

struct section {
    enum ht_table table;
    uint64_t field_count, known_fields; // An earlier release wrote fewer than we know, and a later one may write more.
    uint64_t record_count, last_replaced;
    uint64_t most[HT_MAX_FIELDS];
    int64_t values[HT_MAX_FIELDS];
    struct ht_cursor bytes;
};

// Without a capture, any id will do.
static void set_limits(const struct ht_capture *capture, struct section *section) {
    section->known_fields = ht_min(section->field_count, ht_table_field_count(section->table));
    for (size_t i = 0; i < section->known_fields; i++) {
        const struct ht_field *field = &ht_tables[section->table].fields[i];
        if (field->check == HT_CHECK_ID && capture)
            section->most[i] = ht_table_records(capture, field->bound)->count - 1;
        else if (field->check == HT_CHECK_BELOW)
            section->most[i] = field->bound - 1U;
        else
            section->most[i] = field->size == sizeof(uint64_t) ? UINT64_MAX : UINT32_MAX;
    }
}

static bool read_fields(struct section *section, uint64_t id, char *record) {
    const struct ht_field *fields = ht_tables[section->table].fields;
    struct ht_cursor bytes = section->bytes; // A copy stays in registers.
    size_t i = 0;
    for (size_t count = section->known_fields; i < count; i++) {
        struct ht_field field = fields[i];
        int64_t value = ht_plus(ht_get_signed(&bytes), ht_field_base(&field, section->values, i));
        if ((uint64_t)value > (field.check == HT_CHECK_ID && field.bound == section->table ? id - 1 : section->most[i]))
            return false;
        section->values[i] = value;
        if (field.size == sizeof value)
            *(int64_t *)(record + field.offset) = value;
        else
            *(uint32_t *)(record + field.offset) = (uint32_t)value;
    }
    for (; i < section->field_count && !bytes.overran; i++)
        ht_get_varint(&bytes);
    section->bytes = bytes;
    return !bytes.overran;
}

static bool read_record_with_bytes(struct ht_capture *capture, struct section *section) {
    struct ht_tick tick = {0};
    if (!read_fields(section, 0, (char *)&tick))
        return false;
    struct ht_cursor run = ht_get_run(&section->bytes);
    if (section->bytes.overran)
        return false;
    if (section->table == HT_TABLE_TICKS)
        return ht_timeline_restore_tick(capture, tick.usage, run);
    ht_capture_add_string(capture, (const char *)run.next, ht_cursor_left(&run));
    return true;
}

static bool read_record(struct ht_capture *capture, struct section *section) {
    const struct ht_table_shape *shape = &ht_tables[section->table];
    struct ht_any_vector *records = ht_table_records(capture, section->table);
    uint64_t step = ht_get_varint(&section->bytes), id = records->count;
    if (id >= UINT32_MAX)
        return false;
    if (shape->has_bytes)
        return !step && read_record_with_bytes(capture, section);
    if (!step)
        ht_any_vector_resize(records, id + 1, shape->record_size);
    else if (step < records->count - section->last_replaced)
        id = section->last_replaced += step;
    else
        return false;
    return read_fields(section, id, ht_table_record(capture, section->table, id));
}

static bool next_section(struct ht_cursor *chunk, struct section *section) {
    uint64_t table = ht_get_varint(chunk), fields = ht_get_varint(chunk), count = ht_get_varint(chunk);
    *section = (struct section){.table = (enum ht_table)ht_min(table, (uint64_t)HT_TABLE_COUNT),
                                .field_count = fields,
                                .record_count = count,
                                .bytes = ht_get_run(chunk)};
    return !chunk->overran;
}

bool ht_decode_chunk(struct ht_capture *capture, const struct ht_chunk_header *header, const uint8_t *payload,
                     uint64_t *stacks_revision, struct ht_error *error) {
    ht_auto_vector ht_buffer room = {0};
    struct ht_cursor chunk = {0};
    if (!ht_chunk_unpack(header, payload, &room, &chunk, error))
        return false;
    for (struct section section; ht_cursor_left(&chunk);) {
        if (!next_section(&chunk, &section))
            return ht_fail(error, "a section runs past the end of its chunk");
        if (section.table == HT_TABLE_COUNT)
            continue;
        set_limits(capture, &section);
        bool is_sound = section.record_count <= ht_cursor_left(&section.bytes);
        for (uint64_t i = 0; is_sound && i < section.record_count; i++)
            is_sound = read_record(capture, &section);
        if (!is_sound)
            return ht_fail(error, "its table of %s is malformed", ht_tables[section.table].name);
        if (stacks_revision && section.table >= HT_TABLE_SYMBOLS && section.table <= HT_TABLE_NODES)
            *stacks_revision += section.record_count;
    }
    return true;
}

bool ht_decode_chunks(struct ht_capture *capture, const ht_buffer *chunks, uint64_t *stacks_revision,
                      struct ht_error *error) {
    struct ht_chunk_header header;
    for (size_t at = 0; at < chunks->count; at += sizeof header + header.stored_bytes) {
        const uint8_t *chunk = chunks->items + at;
        memcpy(&header, chunk, sizeof header);
        if (header.type == HT_CHUNK_EVENTS)
            ht_put_bytes(&capture->log_source.chunks, chunk, sizeof header + header.stored_bytes);
        if (header.type == HT_CHUNK_DATA &&
            !ht_decode_chunk(capture, &header, chunk + sizeof header, stacks_revision, error))
            return false;
    }
    return true;
}

bool ht_chunk_completes_run(const struct ht_chunk_header *header, const uint8_t *payload) {
    ht_auto_vector ht_buffer room = {0};
    struct ht_cursor chunk = {0};
    if (!ht_chunk_unpack(header, payload, &room, &chunk, &(struct ht_error){0}))
        return false;
    for (struct section section; next_section(&chunk, &section);) {
        if (section.table != HT_TABLE_RUNS)
            continue;
        struct ht_run run = {0};
        set_limits(NULL, &section);
        if (ht_get_varint(&section.bytes) == 1 && read_fields(&section, 1, (char *)&run) && run.complete)
            return true;
    }
    return false;
}
