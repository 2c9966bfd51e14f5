#include "capture/encoder.h"

#include "capture/timeline.h"

enum { FULL_CHUNK_BYTES = 1 << 20, WORTH_COMPRESSING_BYTES = 256, COMPRESSION_LEVEL = 1 };

void ht_encoder_deinit(struct ht_encoder *encoder) {
    ht_vectors_free(&encoder->out, &encoder->sections, &encoder->records);
    ht_batch_encoder_deinit(&encoder->batches);
    ZSTD_freeCCtx(encoder->compressor);
}

void ht_encode_file_header(struct ht_encoder *encoder) {
    struct ht_file_header header = {.version = HT_CAPTURE_VERSION};
    memcpy(header.magic, HT_CAPTURE_MAGIC, sizeof header.magic);
    ht_put_bytes(&encoder->out, &header, sizeof header);
}

// Returns the stored size, which is that of `raw` if it should be stored as it is.
static size_t compress_into(struct ht_encoder *encoder, uint8_t *out, const ht_buffer *raw) {
    if (raw->count < WORTH_COMPRESSING_BYTES)
        return raw->count;
    if (!encoder->compressor)
        encoder->compressor = ZSTD_createCCtx();
    if (!encoder->compressor)
        return raw->count;
    size_t size = ZSTD_compressCCtx(encoder->compressor, out, raw->count, raw->items, raw->count, COMPRESSION_LEVEL);
    if (ZSTD_isError(size))
        return raw->count;
    if (size * HT_CHUNK_MAX_RATIO >= raw->count)
        return size;
    // Readers refuse what compresses this well, so it is padded with a frame that zstd skips.
    uint32_t padding[] = {ZSTD_MAGIC_SKIPPABLE_START, (uint32_t)(raw->count / HT_CHUNK_MAX_RATIO + 1 - size)};
    memcpy(out + size, padding, sizeof padding);
    memset(out + size + sizeof padding, 0, padding[1]);
    return size + sizeof padding + padding[1];
}

void ht_encode_end_chunk_as(struct ht_encoder *encoder, enum ht_chunk_type type) {
    ht_buffer *raw = &encoder->sections, *out = &encoder->out;
    struct ht_chunk_header header = {.type = type, .raw_bytes = (uint32_t)raw->count};
    ht_vector_reserve(out, out->count + sizeof header + raw->count);
    uint8_t *payload = out->items + out->count + sizeof header;
    header.stored_bytes = (uint32_t)compress_into(encoder, payload, raw);
    if (raw->count && header.stored_bytes == raw->count)
        memcpy(payload, raw->items, raw->count);
    header.checksum = ht_chunk_checksum(&header, payload);
    memcpy(payload - sizeof header, &header, sizeof header);
    out->count += sizeof header + header.stored_bytes;
    raw->count = 0;
}

void ht_encode_end_chunk(struct ht_encoder *encoder) {
    if (encoder->sections.count)
        ht_encode_end_chunk_as(encoder, HT_CHUNK_DATA);
}

void ht_encode_mark(struct ht_encoder *encoder, enum ht_chunk_type type) {
    ht_encode_end_chunk(encoder);
    ht_encode_end_chunk_as(encoder, type);
}

void ht_encode_events(struct ht_encoder *encoder, const ht_events *events) {
    ht_encode_end_chunk(encoder);
    ht_batch_encode(&encoder->batches, events, &encoder->sections);
    ht_encode_end_chunk_as(encoder, HT_CHUNK_EVENTS);
}

static bool is_full(const struct ht_encoder *encoder, size_t bytes) {
    return bytes >= (encoder->full_chunk_bytes ? encoder->full_chunk_bytes : FULL_CHUNK_BYTES);
}

struct section {
    enum ht_table table;
    size_t record_count, last_replaced;
    int64_t values[HT_MAX_FIELDS];
};

static void end_section(struct ht_encoder *encoder, struct section *section) {
    if (!section->record_count)
        return;
    ht_put_varint(&encoder->sections, section->table);
    ht_put_varint(&encoder->sections, ht_table_field_count(section->table));
    ht_put_varint(&encoder->sections, section->record_count);
    ht_put_run(&encoder->sections, encoder->records.items, encoder->records.count);
    encoder->records.count = 0;
    *section = (struct section){.table = section->table};
    if (is_full(encoder, encoder->sections.count))
        ht_encode_end_chunk(encoder);
}

static void put_record(struct ht_encoder *encoder, const struct ht_capture *capture, struct section *section, size_t id,
                       bool replaces) {
    ht_buffer *out = &encoder->records;
    ht_vector_reserve(out, out->count + (size_t)(1 + HT_MAX_FIELDS) * HT_VARINT_MAX_BYTES);
    uint8_t *next = out->items + out->count;
    ht_store_varint(&next, replaces ? id - section->last_replaced : 0);
    section->last_replaced = replaces ? id : section->last_replaced;
    const char *record = ht_table_record(capture, section->table, id);
    const struct ht_field *fields = ht_tables[section->table].fields;
    for (size_t i = 0; fields[i].size; i++) {
        const void *place = record + fields[i].offset;
        int64_t value = fields[i].size == sizeof(uint32_t) ? *(const uint32_t *)place : *(const int64_t *)place;
        ht_store_varint(&next, ht_zigzag(ht_minus(value, ht_field_base(&fields[i], section->values, i))));
        section->values[i] = value;
    }
    out->count = (size_t)(next - out->items);
    if (section->table == HT_TABLE_STRINGS) {
        const char *string = ht_capture_string(capture, (uint32_t)id);
        ht_put_run(out, string, strlen(string));
    } else if (section->table == HT_TABLE_TICKS) {
        struct ht_cursor changes = ht_timeline_changes(capture, id).bytes;
        ht_put_run(out, changes.next, ht_cursor_left(&changes));
    }
    section->record_count++;
    if (is_full(encoder, out->count))
        end_section(encoder, section);
}

void ht_encode_table(struct ht_encoder *encoder, const struct ht_capture *capture, enum ht_table table,
                     const ht_ids *replaced, size_t first_new) {
    struct section section = {.table = table};
    ht_vector_each (id, replaced)
        put_record(encoder, capture, &section, *id, true);
    for (size_t id = first_new; id < ht_table_records(capture, table)->count; id++)
        put_record(encoder, capture, &section, id, false);
    end_section(encoder, &section);
}
