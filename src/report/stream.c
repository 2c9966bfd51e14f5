#include "report/stream.h"

#include <poll.h>

#include "capture/decoder.h"

enum { LOOK_EVERY_MS = 100 };

static void write_start(FILE *out, bool is_replacement) {
    struct ht_chunk_header mark = ht_chunk_mark(HT_CHUNK_REPLACED);
    if (is_replacement)
        fwrite(&mark, sizeof mark, 1, out);
    struct ht_file_header header = {.version = HT_CAPTURE_VERSION};
    memcpy(header.magic, HT_CAPTURE_MAGIC, sizeof header.magic);
    fwrite(&header, sizeof header, 1, out);
}

// Returns false if whoever read the output has gone, which no write would show while the capture is still.
static bool wait_for_more(FILE *out, int out_fd, const struct ht_feed *feed) {
    fflush(out);
    struct pollfd fds[] = {{out_fd}, {ht_feed_pipe(feed), POLLIN}};
    poll(fds, HT_COUNT(fds), LOOK_EVERY_MS);
    return !fds[0].revents;
}

// The stream stops where the run is complete: the file that replaces that one says the same in fewer bytes.
bool ht_write_stream(FILE *out, int out_fd, struct ht_feed *feed, struct ht_error *error) {
    for (bool has_started = false, is_complete = false; !ferror(out);) {
        switch (ht_feed_next(feed, error)) {
        case HT_FEED_START:
            write_start(out, has_started);
            has_started = true;
            break;
        case HT_FEED_CHUNK:
            fwrite(feed->payload - sizeof feed->header, sizeof feed->header + feed->header.stored_bytes, 1, out);
            if (feed->header.type == HT_CHUNK_COMMIT && is_complete)
                return true;
            is_complete |= feed->header.type == HT_CHUNK_DATA && ht_chunk_completes_run(&feed->header, feed->payload);
            break;
        case HT_FEED_NOT_YET:
            if (!wait_for_more(out, out_fd, feed))
                return true;
            break;
        case HT_FEED_END:
            if (!has_started)
                write_start(out, false);
            return !feed->is_damaged || ht_fail(error, "a checksum is wrong; only what comes before that was sent");
        case HT_FEED_FAILED:
            return false;
        }
    }
    return true;
}
