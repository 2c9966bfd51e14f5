#include "report/page/bundle.h"

#include <stdarg.h>

#include "base/text.h"
#include "report/encoding/gzip.h"
#include "report/encoding/streams.h"

struct ht_bundle_run *ht_bundle_add(ht_bundle *bundle, const char *name_format, ...) {
    char name[128];
    va_list arguments;
    va_start(arguments, name_format);
    vsnprintf(name, sizeof name, name_format, arguments);
    va_end(arguments);
    struct ht_bundle_run *run = ht_new(struct ht_bundle_run, 1);
    run->name = ht_copy_text(name);
    ht_vector_push(bundle, run);
    return run;
}

void ht_bundle_cut(ht_bundle *bundle, size_t count) {
    while (bundle->count > count) {
        struct ht_bundle_run *run = bundle->items[--bundle->count];
        free(run->name);
        ht_vector_free(&run->bytes);
        free(run);
    }
}

void ht_bundle_free(ht_bundle *bundle) {
    ht_bundle_cut(bundle, 0);
    ht_vector_free(bundle);
}

ht_buffer ht_bundle_pack(const ht_bundle *bundle) {
    ht_buffer packed = {0};
    FILE *stream = ht_stream_into(&packed);
    struct ht_gzip gzip;
    ht_gzip_start(&gzip, stream);
    ht_auto_vector ht_buffer piece = {0};
    ht_vector_each (run, bundle) {
        ht_put_run(&piece, (*run)->name, strlen((*run)->name));
        ht_put_run(&piece, (*run)->bytes.items, (*run)->bytes.count);
        ht_gzip_write(&gzip, &piece);
    }
    ht_gzip_finish(&gzip, &piece);
    fclose(stream);
    return packed;
}

char *ht_page_text(const char *text, size_t most_bytes) {
    if (strnlen(text, most_bytes + 1) <= most_bytes)
        return ht_text_printable(text);
    size_t length = most_bytes;
    while (length && (text[length] & 0xc0) == 0x80)
        length--;
    ht_auto_free char *start = ht_format("%.*s…", (int)length, text);
    return ht_text_printable(start);
}

void ht_page_json_text(struct ht_json *json, const char *key, const char *text, size_t most_bytes) {
    ht_auto_free char *printable = text ? ht_page_text(text, most_bytes) : NULL;
    if (printable)
        ht_json_string(json, key, printable);
}

void ht_page_json_notes(struct ht_json *json, const char *key, const ht_notes *notes) {
    ht_json_open(json, key, '[');
    ht_vector_each (note, notes)
        ht_page_json_text(json, NULL, note->text, HT_PAGE_REMARK_BYTES);
    ht_json_close(json, ']');
}
