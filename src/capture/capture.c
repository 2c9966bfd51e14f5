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
    ht_vector_free(&capture->text);
    ht_vector_free(&capture->changes);
    ht_vector_free(&capture->log_source.chunks);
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

int64_t ht_capture_process_count(const struct ht_capture *capture) {
    int64_t count = 0;
    for (size_t id = 1; id < capture->processes.count; id++)
        count = ht_plus(count, ht_process_count(&capture->processes.items[id]));
    return count;
}
