#include "capture/reader.h"

#include "capture/decoder.h"
#include "capture/lock.h"
#include "capture/salvage.h"
#include "capture/tables.h"

static void switch_to_new_file(struct ht_reader *reader) {
    if (!reader->is_replaced)
        return;
    ht_capture_deinit(&reader->capture);
    ht_capture_init(&reader->capture);
    ht_redaction_deinit(&reader->redaction);
    reader->is_replaced = false;
    reader->start = reader->next_start;
    reader->stacks_revision++;
}

static bool commit(struct ht_reader *reader, struct ht_error *error) {
    switch_to_new_file(reader);
    if (!ht_decode_chunks(&reader->capture, &reader->uncommitted, &reader->stacks_revision, error))
        return false;
    reader->uncommitted.count = 0;
    reader->commits++;
    return true;
}

static bool take_chunk(struct ht_reader *reader, struct ht_error *error) {
    const struct ht_feed *feed = &reader->feed;
    uint32_t type = feed->header.type;
    if (type == HT_CHUNK_DATA || type == HT_CHUNK_DIGEST || type == HT_CHUNK_SUMS ||
        (type == HT_CHUNK_EVENTS && !(feed->options & HT_FEED_FOLLOWS)))
        ht_put_bytes(&reader->uncommitted, feed->payload - sizeof feed->header,
                     sizeof feed->header + feed->header.stored_bytes);
    reader->ran_out_of_memory |= type == HT_CHUNK_OUT_OF_MEMORY;
    return type != HT_CHUNK_COMMIT || commit(reader, error);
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

static bool check_chains(const struct ht_capture *capture, struct ht_error *error) {
    if (!chains_fit(capture, HT_TABLE_NODES, offsetof(struct ht_node, parent), HT_CAPTURE_MAX_DEPTH))
        return ht_fail(error, "a stack is more than %d frames deep", HT_CAPTURE_MAX_DEPTH);
    if (!chains_fit(capture, HT_TABLE_SYMBOLS, offsetof(struct ht_symbol, inlined_into), HT_CAPTURE_MAX_INLINED))
        return ht_fail(error, "a frame has more than %d inlined calls", HT_CAPTURE_MAX_INLINED);
    return true;
}

// Chunks that no commit follows are of use only if that commit had begun, or they start a compact file.
static bool take_uncommitted(struct ht_reader *reader, struct ht_error *error) {
    enum ht_remains remains = reader->is_replaced ? ht_remains_in(&reader->uncommitted) : HT_REMAINS_NOTHING;
    bool has_older_file = reader->is_replaced && reader->commits;
    if (reader->uncommitted.count && !has_older_file && ht_feed_ends_in_commit(&reader->feed)) {
        if (!commit(reader, error))
            return false;
        if (ht_capture_run(&reader->capture)->complete)
            ht_capture_warn(&reader->capture,
                            "the file is cut short, but only within the mark that ends it: all its figures are whole");
    } else if (remains == HT_REMAINS_ROWS || (remains == HT_REMAINS_DIGEST && !has_older_file)) {
        switch_to_new_file(reader);
        reader->commits++;
        if (!ht_salvage(&reader->capture, &reader->uncommitted, error))
            return false;
    } else {
        return true;
    }
    ht_capture_run(&reader->capture)->complete = false;
    return true;
}

// A run that has only begun is truly at zero, but one whose first tick was cut off is not.
static void forget_bare_start(struct ht_reader *reader) {
    if (reader->capture.ticks.count == 1 && (reader->uncommitted.count || ht_feed_is_cut(&reader->feed)) &&
        !(reader->feed.is_file && ht_capture_is_locked(reader->feed.fd)))
        ht_capture_run(&reader->capture)->level = 0;
}

// Whatever follows a chunk that is cut short or damaged is lost with it.
static bool end(struct ht_reader *reader, struct ht_error *error) {
    struct ht_capture *capture = &reader->capture;
    reader->has_ended = true;
    if (!take_uncommitted(reader, error))
        return false;
    forget_bare_start(reader);
    if (reader->feed.is_damaged && !ht_capture_run(capture)->complete)
        ht_capture_warn(capture, "the file is damaged (a checksum is wrong); only what comes before that is shown");
    if (reader->ran_out_of_memory && !ht_capture_run(capture)->complete)
        ht_capture_warn(capture, "the recorder ran out of memory, so the capture ends there; the program went on");
    return true;
}

static bool read_chunks(struct ht_reader *reader, struct ht_error *error) {
    uint64_t checked_revision = reader->stacks_revision, redacted_commits = reader->commits;
    bool follows = reader->feed.options & HT_FEED_FOLLOWS;
    for (enum ht_feed_outcome outcome = HT_FEED_CHUNK; !reader->has_ended && outcome != HT_FEED_NOT_YET;) {
        outcome = ht_feed_next(&reader->feed, error);
        if (outcome == HT_FEED_FAILED)
            return false;
        if (outcome == HT_FEED_START) {
            reader->uncommitted.count = 0;
            reader->is_replaced = true;
            reader->next_start = reader->feed.offset;
        }
        if (outcome == HT_FEED_CHUNK && !take_chunk(reader, error))
            return ht_fail_while(error, "it is damaged");
        bool is_over = outcome == HT_FEED_END ||
                       (follows && (ht_capture_run(&reader->capture)->complete || reader->ran_out_of_memory));
        if (is_over && !end(reader, error))
            return ht_fail_while(error, "it is damaged");
    }
    if (reader->commits != redacted_commits)
        ht_redact(&reader->redaction, &reader->capture);
    return reader->stacks_revision == checked_revision || check_chains(&reader->capture, error) ||
           ht_fail_while(error, "it is damaged");
}

bool ht_reader_catch_up(struct ht_reader *reader, struct ht_error *error) {
    return read_chunks(reader, error) || ht_fail_while(error, "cannot read %s", ht_feed_name(&reader->feed));
}

static bool start(struct ht_reader *reader, const char *path, unsigned options, struct ht_error *error) {
    *reader = (struct ht_reader){0};
    if (!ht_feed_open(&reader->feed, path, options, error))
        return false;
    ht_capture_init(&reader->capture);
    return true;
}

bool ht_reader_follow(struct ht_reader *reader, const char *path, struct ht_error *error) {
    return start(reader, path, HT_FEED_FOLLOWS | HT_FEED_SKIPS_EVENTS, error);
}

void ht_reader_close(struct ht_reader *reader) {
    ht_capture_deinit(&reader->capture);
    ht_feed_close(&reader->feed);
    ht_vector_free(&reader->uncommitted);
    ht_redaction_deinit(&reader->redaction);
}

// Closes the reader, and hands its capture over if that was read.
static bool finish(struct ht_reader *reader, bool is_read, struct ht_capture *capture) {
    if (is_read) {
        *capture = reader->capture;
        reader->capture = (struct ht_capture){0};
    }
    ht_reader_close(reader);
    return is_read;
}

bool ht_capture_parse(struct ht_capture *capture, const uint8_t *bytes, size_t length, struct ht_error *error) {
    struct ht_reader reader = {0};
    ht_feed_of_bytes(&reader.feed, bytes, length);
    ht_capture_init(&reader.capture);
    return finish(&reader, read_chunks(&reader, error), capture);
}

bool ht_capture_open(struct ht_capture *capture, const char *path, struct ht_error *error) {
    struct ht_reader reader;
    if (!start(&reader, path, HT_FEED_SKIPS_EVENTS, error))
        return false;
    bool is_read = ht_reader_catch_up(&reader, error);
    if (is_read && reader.feed.is_file && ht_capture_run(&reader.capture)->event_count)
        reader.capture.log_source = (struct ht_log_source){true, ht_take_fd(&reader.feed.fd), reader.start};
    return finish(&reader, is_read, capture);
}

bool ht_capture_check_has_figures(const struct ht_capture *capture, struct ht_error *error) {
    if (capture->ticks.count > 1 || ht_capture_run(capture)->level)
        return true;
    uint32_t warning = capture->warnings.items[capture->warnings.count - 1].text;
    return ht_fail(error, "this capture holds nothing that can be read: %s",
                   warning ? ht_capture_string(capture, warning) : "it has only begun, or was cut short");
}
