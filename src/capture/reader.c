#include "capture/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "capture/chunk.h"
#include "capture/tables.h"
#include "capture/timeline.h"

struct section {
    enum ht_table table;
    uint64_t field_count, known_fields; // An earlier release wrote fewer than we know, and a later one may write more.
    uint64_t last_replaced;
    uint64_t most[HT_MAX_FIELDS];
    int64_t values[HT_MAX_FIELDS];
    struct ht_cursor bytes;
};

static void set_limits(const struct ht_capture *capture, struct section *section) {
    section->known_fields = ht_min(section->field_count, ht_table_field_count(section->table));
    for (size_t i = 0; i < section->known_fields; i++) {
        const struct ht_field *field = &ht_tables[section->table].fields[i];
        if (field->check == HT_CHECK_ID)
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

static bool read_sections(struct ht_capture *capture, struct ht_cursor chunk, struct ht_error *error) {
    while (ht_cursor_left(&chunk)) {
        uint64_t table = ht_get_varint(&chunk), fields = ht_get_varint(&chunk), count = ht_get_varint(&chunk);
        struct section section = {.table = (enum ht_table)table, .field_count = fields, .bytes = ht_get_run(&chunk)};
        if (chunk.overran)
            return ht_fail(error, "a section runs past the end of its chunk");
        if (table >= HT_TABLE_COUNT)
            continue;
        set_limits(capture, &section);
        bool is_sound = count <= ht_cursor_left(&section.bytes);
        for (uint64_t i = 0; is_sound && i < count; i++)
            is_sound = read_record(capture, &section);
        if (!is_sound)
            return ht_fail(error, "its table of %s is malformed", ht_tables[table].name);
    }
    return true;
}

static bool read_data(struct ht_capture *capture, const struct ht_chunk_header *header, const uint8_t *payload,
                      struct ht_error *error) {
    ht_auto_vector ht_buffer room = {0};
    struct ht_cursor raw;
    return ht_chunk_unpack(header, payload, &room, &raw, error) && read_sections(capture, raw, error);
}

// Returns the payload, or NULL if the chunk is not all there.
static const uint8_t *next_chunk(struct ht_cursor *file, struct ht_chunk_header *header) {
    if (ht_cursor_left(file) < sizeof *header)
        return NULL;
    memcpy(header, file->next, sizeof *header);
    if (ht_cursor_left(file) - sizeof *header < header->stored_bytes)
        return NULL;
    file->next += sizeof *header + header->stored_bytes;
    return file->next - header->stored_bytes;
}

// Returns the end of the last commit. Whatever follows a chunk that is cut short or damaged is lost with it.
static const uint8_t *committed_end(struct ht_cursor file, bool *is_damaged) {
    const uint8_t *end = file.next;
    struct ht_chunk_header header;
    for (const uint8_t *payload; (payload = next_chunk(&file, &header));) {
        *is_damaged = ht_chunk_checksum(&header, payload) != header.checksum;
        if (*is_damaged)
            break;
        if (header.type == HT_CHUNK_COMMIT)
            end = file.next;
    }
    return end;
}

// Whether no chain of links is longer than `limit`. A link is the first id, at `offset`, and points to an earlier
// record.
static bool chains_fit(const struct ht_capture *capture, enum ht_table table, size_t offset, uint32_t limit) {
    size_t count = ht_table_records(capture, table)->count;
    ht_auto_free uint32_t *lengths = ht_new(uint32_t, count);
    for (size_t id = 1; id < count; id++) {
        lengths[id] = lengths[*(const uint32_t *)((const char *)ht_table_record(capture, table, id) + offset)] + 1;
        if (lengths[id] > limit)
            return false;
    }
    return true;
}

static bool read_chunks(struct ht_capture *capture, struct ht_cursor file, struct ht_error *error) {
    bool is_damaged = false;
    file.end = committed_end(file, &is_damaged);
    struct ht_chunk_header header;
    for (const uint8_t *payload; (payload = next_chunk(&file, &header));) {
        if (header.type == HT_CHUNK_DATA && !read_data(capture, &header, payload, error))
            return false;
        if (header.type == HT_CHUNK_EVENTS)
            ht_put_bytes(&capture->log_source.chunks, payload - sizeof header, sizeof header + header.stored_bytes);
    }
    if (!chains_fit(capture, HT_TABLE_NODES, offsetof(struct ht_node, parent), HT_CAPTURE_MAX_DEPTH))
        return ht_fail(error, "a stack is more than %d frames deep", HT_CAPTURE_MAX_DEPTH);
    if (!chains_fit(capture, HT_TABLE_SYMBOLS, offsetof(struct ht_symbol, inlined_into), HT_CAPTURE_MAX_INLINED))
        return ht_fail(error, "a frame has more than %d inlined calls", HT_CAPTURE_MAX_INLINED);
    if (is_damaged && !ht_capture_run(capture)->complete) {
        static const char warning[] = "the file is damaged (a checksum is wrong); only what comes before that is shown";
        ht_vector_push(&capture->warnings,
                       (struct ht_warning){ht_capture_add_string(capture, warning, sizeof warning)});
    }
    return true;
}

static bool check_header(const uint8_t *bytes, size_t length, struct ht_error *error) {
    struct ht_file_header header = {.version = HT_CAPTURE_VERSION};
    if (!length)
        return ht_fail(error, "it is empty");
    memcpy(&header, bytes, ht_min(length, sizeof header));
    if (memcmp(header.magic, HT_CAPTURE_MAGIC, ht_min(length, sizeof header.magic)) != 0)
        return ht_fail(error, "it is not a heaptide capture");
    if (!header.version || header.version > HT_CAPTURE_VERSION)
        return ht_fail(error, "it has format version %u, and this heaptide reads up to version %u", header.version,
                       HT_CAPTURE_VERSION);
    return true;
}

bool ht_capture_parse(struct ht_capture *capture, const uint8_t *bytes, size_t length, struct ht_error *error) {
    if (!check_header(bytes, length, error))
        return false;
    ht_capture_init(capture);
    struct ht_cursor file = {bytes + ht_min(length, sizeof(struct ht_file_header)), bytes + length};
    if (read_chunks(capture, file, error))
        return true;
    ht_capture_deinit(capture);
    return ht_fail_while(error, "it is damaged");
}

// Appends the rest of a file that can be read again, but for its chunks of events.
static bool read_around_events(int fd, ht_buffer *bytes) {
    struct ht_chunk_header header;
    for (size_t at = bytes->count;;) {
        if (at + sizeof header > bytes->count && !ht_read_up_to(fd, bytes, at - bytes->count + 16 * HT_KIB))
            return false;
        if (at + sizeof header > bytes->count)
            return true;
        memcpy(&header, bytes->items + at, sizeof header);
        size_t end = at + sizeof header + header.stored_bytes, held = ht_min(end, bytes->count);
        if (header.type != HT_CHUNK_EVENTS) {
            at = end;
            continue;
        }
        memmove(bytes->items + at, bytes->items + held, bytes->count - held);
        bytes->count -= held - at;
        if (lseek(fd, (off_t)(end - held), SEEK_CUR) < 0)
            return false;
    }
}

// The offset at which a regular file is open, or -1 for anything else.
static off_t offset_in_file(int fd) {
    struct stat status;
    return fstat(fd, &status) || !S_ISREG(status.st_mode) ? -1 : lseek(fd, 0, SEEK_CUR);
}

bool ht_capture_open(struct ht_capture *capture, const char *path, struct ht_error *error) {
    bool is_input = strcmp(path, "-") == 0;
    const char *name = is_input ? "standard input" : path;
    ht_auto_close int fd = is_input ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    ht_auto_vector ht_buffer bytes = {0};
    // The header comes first, so that a huge or endless file of another kind is refused at once.
    if (fd < 0 || !ht_read_up_to(fd, &bytes, sizeof(struct ht_file_header)))
        return ht_fail_os(error, errno, "cannot read %s", name);
    off_t start = offset_in_file(fd);
    if (check_header(bytes.items, bytes.count, error) &&
        !(start < 0 ? ht_read_up_to(fd, &bytes, SIZE_MAX) : read_around_events(fd, &bytes)))
        return ht_fail_os(error, errno, "cannot read %s", name);
    if (!ht_capture_parse(capture, bytes.items, bytes.count, error))
        return ht_fail_while(error, "cannot read %s", name);
    if (start >= 0 && ht_capture_run(capture)->event_count)
        capture->log_source = (struct ht_log_source){true, ht_take_fd(&fd), (uint64_t)start};
    return true;
}
