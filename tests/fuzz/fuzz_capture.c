// Feeds the capture reader each input twice: as a file, and, since checksums stop most of those, as a chunk's sections.
#include "capture/encoder.h"
#include "capture/reader.h"
#include "reports.h"

static void open_and_report(const uint8_t *bytes, size_t length) {
    struct ht_capture capture;
    if (ht_capture_parse(&capture, bytes, length, &(struct ht_error){0})) {
        write_every_report(&capture, length);
        ht_capture_deinit(&capture);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    open_and_report(bytes, length);
    static struct ht_encoder encoder;
    encoder.out.count = 0;
    ht_encode_file_header(&encoder);
    ht_put_bytes(&encoder.sections, bytes, length);
    ht_encode_mark(&encoder, HT_CHUNK_COMMIT);
    open_and_report(encoder.out.items, encoder.out.count);
    return 0;
}
