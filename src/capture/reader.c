#include "capture/reader.h"

#include "base/units.h"
#include "capture/decoder.h"
#include "capture/lock.h"
#include "capture/tables.h"
#include "capture/timeline.h"

// Returns the payload, or NULL. `chunks` are whole and checked.
static const uint8_t *find(const ht_buffer *chunks, enum ht_chunk_type type, struct ht_chunk_header *header) {
    for (size_t at = 0; at < chunks->count; at += sizeof *header + header->stored_bytes) {
        memcpy(header, chunks->items + at, sizeof *header);
        if (header->type == type)
            return chunks->items + at + sizeof *header;
    }
    return NULL;
}

static void add_lost_ticks(struct ht_capture *capture, const struct ht_capture *sums) {
    ht_auto_vector ht_changes changes = {0};
    for (uint32_t id = 1; id < capture->rows.count; id++) {
        const struct ht_row *row = &capture->rows.items[id], *sum = &sums->rows.items[id];
        ht_vector_push(&changes, (struct ht_change){id, ht_tally_minus(sum->live, row->live),
                                                    ht_tally_minus(sum->total, row->total)});
    }
    // The highs of the whole run belong to this tick only if no earlier one has them.
    struct ht_usage usage = ht_last_usage(sums);
    ht_vector_each (tick, &capture->ticks) {
        if (tick->usage.heap_high_bytes >= usage.heap_high_bytes)
            usage.heap_high_bytes = usage.heap_bytes;
        if (tick->usage.resident_high_bytes >= usage.resident_high_bytes)
            usage.resident_high_bytes = usage.resident_bytes;
    }
    ht_timeline_add_tick(capture, usage, &changes);
}

static void add_lost_steps(struct ht_capture *capture, struct ht_capture *sums) {
    ht_vector_each (step, &capture->steps) {
        struct ht_step known = *step;
        known.change = ht_tally_minus((struct ht_tally){0}, step->change);
        ht_vector_push(&sums->steps, known);
    }
    ht_timeline_add_steps(capture, sums->steps.items, sums->steps.count);
}

// All that was cut from the timeline goes in one last tick.
static bool complete_timeline(struct ht_capture *capture, const struct ht_chunk_header *header, const uint8_t *payload,
                              struct ht_error *error) {
    struct ht_capture sums;
    ht_capture_init(&sums);
    ht_vector_resize(&sums.rows, capture->rows.count);
    bool is_read = ht_decode_chunk(&sums, header, payload, NULL, error);
    if (is_read) {
        int64_t known_ns = ht_last_usage(capture).time_ns;
        size_t known_steps = capture->steps.count;
        struct ht_cut *cut = &capture->cut;
        // The cut may fall among the steps of one tick.
        *cut = (struct ht_cut){.has_lost_ticks = known_ns < ht_last_usage(&sums).time_ns,
                               .ticks_ns = known_ns,
                               .steps_ns = ht_max(capture->steps.items[known_steps - 1].time_ns, 1) - 1};
        if (cut->has_lost_ticks)
            add_lost_ticks(capture, &sums);
        add_lost_steps(capture, &sums);
        cut->has_lost_steps = capture->steps.count > known_steps;
        ht_auto_free char *loss = cut->has_lost_ticks
                                      ? ht_format("its timeline after %s is lost", ht_duration_label(known_ns).text)
                                      : ht_copy_text(cut->has_lost_steps ? "part of its timeline is lost"
                                                                         : "its last censuses or events may be lost");
        ht_auto_free char *text =
            ht_format("the file is cut short: its peak, its end and its totals are whole, but %s", loss);
        ht_capture_warn(capture, text);
    }
    ht_capture_deinit(&sums);
    return is_read;
}

// Fills an empty capture from chunks that hold something, and adds a warning that says what is lost.
static bool salvage(struct ht_capture *capture, const ht_buffer *chunks, struct ht_error *error) {
    struct ht_chunk_header header;
    const uint8_t *sums = find(chunks, HT_CHUNK_SUMS, &header);
    if (sums)
        return ht_decode_chunks(capture, chunks, NULL, error) && complete_timeline(capture, &header, sums, error);
    const uint8_t *digest = find(chunks, HT_CHUNK_DIGEST, &header);
    if (!ht_decode_chunk(capture, &header, digest, NULL, error))
        return false;
    capture->cut = (struct ht_cut){.has_lost_ticks = true, .has_lost_steps = true};
    ht_capture_warn(capture, "the file is cut short: its totals and its largest stacks are whole, but its timeline is "
                             "lost, and the smaller stacks end at [other stacks]");
    return true;
}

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
    // What can be salvaged of a compact file that was cut short before its commit. See compact.h.
    struct ht_chunk_header header;
    bool has_rows = reader->is_replaced && find(&reader->uncommitted, HT_CHUNK_SUMS, &header);
    bool has_digest = reader->is_replaced && find(&reader->uncommitted, HT_CHUNK_DIGEST, &header);
    bool has_older_file = reader->is_replaced && reader->commits;
    if (reader->uncommitted.count && !has_older_file && ht_feed_ends_in_commit(&reader->feed)) {
        if (!commit(reader, error))
            return false;
        if (ht_capture_run(&reader->capture)->complete)
            ht_capture_warn(&reader->capture,
                            "the file is cut short, but only within the mark that ends it: all its figures are whole");
    } else if (has_rows || (has_digest && !has_older_file)) {
        switch_to_new_file(reader);
        reader->commits++;
        if (!salvage(&reader->capture, &reader->uncommitted, error))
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
