#include "capture/capture.h"

#include "capture/tables.h"

void ht_capture_init(struct ht_capture *capture) {
    *capture = (struct ht_capture){0};
    ht_vector_resize(&capture->text, 1);
    ht_vector_resize(&capture->changes, 0);
    for (enum ht_table table = 0; table < HT_TABLE_COUNT; table++)
        ht_any_vector_resize(ht_table_records(capture, table), 1, ht_tables[table].record_size);
    ht_vector_resize(&capture->runs, 2);
}

void ht_capture_deinit(struct ht_capture *capture) {
    ht_vectors_free(&capture->text, &capture->changes, &capture->log_source.chunks);
    if (capture->log_source.is_in_file)
        ht_close_at(&capture->log_source.fd);
    for (enum ht_table table = 0; table < HT_TABLE_COUNT; table++)
        ht_vector_free(ht_table_records(capture, table));
}

uint32_t ht_capture_add_string(struct ht_capture *capture, const char *bytes, size_t length) {
    size_t id = ht_vector_push(&capture->strings, capture->text.count);
    ht_put_bytes(&capture->text, bytes, strnlen(bytes, length));
    ht_vector_push(&capture->text, 0);
    return (uint32_t)id;
}

void ht_capture_copy(struct ht_capture *copy, const struct ht_capture *capture, bool has_timeline) {
    ht_capture_init(copy);
    ht_put_bytes(&copy->text, capture->text.items + 1, capture->text.count - 1);
    ht_put_bytes(&copy->changes, capture->changes.items, has_timeline ? capture->changes.count : 0);
    for (enum ht_table table = 0; table < HT_TABLE_COUNT; table++) {
        if (!has_timeline && ht_table_is_of_timeline(table))
            continue;
        const struct ht_any_vector *from = ht_table_records(capture, table);
        struct ht_any_vector *to = ht_table_records(copy, table);
        ht_any_vector_reserve(to, from->count, ht_tables[table].record_size);
        memcpy(to->items, from->items, from->count * ht_tables[table].record_size);
        to->count = from->count;
    }
}

void ht_capture_warn(struct ht_capture *capture, const char *text) {
    ht_vector_push(&capture->warnings, (struct ht_warning){ht_capture_add_string(capture, text, SIZE_MAX)});
}

int64_t ht_capture_process_count(const struct ht_capture *capture) {
    int64_t count = 0;
    for (size_t id = 1; id < capture->processes.count; id++)
        count = ht_plus(count, ht_process_count(&capture->processes.items[id]));
    return count;
}

bool ht_node_is_marker(const struct ht_capture *capture, uint32_t node, const char *name) {
    return strcmp(ht_frame_marker(capture, capture->nodes.items[node].frame), name) == 0;
}
