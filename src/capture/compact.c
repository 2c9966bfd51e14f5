#include "capture/compact.h"

#include "base/background.h"
#include "capture/abridging.h"
#include "capture/snapshots.h"
#include "capture/timeline.h"

const char ht_abridged_warning[] = "the capture did not fit --max-size, so its smallest processes are folded and its "
                                   "smallest stacks end at " HT_OTHER_STACKS "; totals are still right";

#define LEAST_DIGEST_BYTES (2 * HT_KIB)
#define MOST_DIGEST_BYTES (32 * HT_KIB)

// A cut loses the whole chunk that it falls in.
#define TIMELINE_CHUNK_BYTES (32 * HT_KIB)

enum { TICKS_BEFORE_STACKS = 64, ROWS_WORTH_A_THREAD = 1000, LEAST_STRING_BYTES = 200, LEAST_ENDED = 8 };

static void encode_table(struct ht_encoder *encoder, const struct ht_capture *capture, enum ht_table table) {
    ht_ids replaced = {.items = (uint32_t[]){1}, .count = table == HT_TABLE_RUNS};
    ht_encode_table(encoder, capture, table, &replaced, ht_first_new_record(table));
}

// A capture's chunks, in the pieces that are made apart.
struct pieces {
    const struct ht_capture *capture;
    struct ht_encoder digest, stacks, rows, sums, timeline;
    struct ht_capture summed; // With one tick.
};

static void pieces_deinit(struct pieces *pieces) {
    struct ht_encoder *encoders[] = {&pieces->digest, &pieces->stacks, &pieces->rows, &pieces->sums, &pieces->timeline};
    for (size_t i = 0; i < HT_COUNT(encoders); i++)
        ht_encoder_deinit(encoders[i]);
    ht_capture_deinit(&pieces->summed);
}

static void encode_timeline(struct pieces *pieces) {
    static const enum ht_table tables[] = {HT_TABLE_TICKS, HT_TABLE_STEPS, HT_TABLE_RSS_SCANS, HT_TABLE_READINGS};
    pieces->timeline.out.count = 0;
    pieces->timeline.full_chunk_bytes = TIMELINE_CHUNK_BYTES;
    for (size_t i = 0; i < HT_COUNT(tables); i++)
        encode_table(&pieces->timeline, pieces->capture, tables[i]);
    ht_encode_end_chunk(&pieces->timeline);
}

static void *encode_figures(void *context) {
    struct pieces *pieces = context;
    pieces->rows.out.count = 0;
    for (enum ht_table table = HT_TABLE_ROWS; table < HT_TABLE_COUNT; table++)
        if (!ht_table_is_of_timeline(table))
            encode_table(&pieces->rows, pieces->capture, table);
    ht_encode_end_chunk(&pieces->rows);
    encode_timeline(pieces);
    return NULL;
}

static void encode_sums(struct pieces *pieces) {
    ht_capture_deinit(&pieces->summed);
    ht_timeline_copy_summed(&pieces->summed, pieces->capture);
    pieces->sums.out.count = 0;
    pieces->sums.full_chunk_bytes = SIZE_MAX;
    encode_table(&pieces->sums, &pieces->summed, HT_TABLE_TICKS);
    encode_table(&pieces->sums, &pieces->summed, HT_TABLE_STEPS);
    ht_encode_end_chunk_as(&pieces->sums, HT_CHUNK_SUMS);
}

static void encode_body(struct pieces *pieces) {
    bool is_large = pieces->capture->rows.count > ROWS_WORTH_A_THREAD;
    struct ht_background figures = ht_background_start(encode_figures, pieces, is_large);
    pieces->stacks.out.count = 0;
    for (enum ht_table table = 0; table < HT_TABLE_ROWS; table++)
        encode_table(&pieces->stacks, pieces->capture, table);
    ht_encode_end_chunk(&pieces->stacks);
    encode_sums(pieces);
    ht_background_finish(&figures);
}

static uint64_t fixed_bytes(const struct pieces *pieces) {
    return sizeof(struct ht_file_header) + pieces->stacks.out.count + pieces->rows.out.count + pieces->sums.out.count +
           sizeof(struct ht_chunk_header);
}

static uint64_t body_bytes(const struct pieces *pieces) {
    return fixed_bytes(pieces) + pieces->timeline.out.count;
}

// The next step down, for a capture that is `excess` times too large. Ended processes give way before stacks do.
static struct ht_detail less_detail(struct ht_detail detail, const struct ht_capture *capture, double excess) {
    size_t ended = 0;
    ht_vector_each (process, &capture->processes)
        ended += process->end_ns && !process->folded_count;
    ended = ht_min(ended, detail.most_ended);
    if (ended > LEAST_ENDED)
        detail.most_ended = ht_max((size_t)((double)ended / ht_max(excess, 2.0)), (size_t)LEAST_ENDED);
    else if (detail.least_share > 0)
        detail.least_share *= ht_min(ht_max(excess, 1.5), 4.0);
    else
        detail.least_share = 0.01 / (double)capture->rows.count;
    return detail;
}

static struct ht_detail full_detail(uint64_t max_bytes) {
    return (struct ht_detail){SIZE_MAX, 0, ht_max(max_bytes / 16, (uint64_t)LEAST_STRING_BYTES)};
}

// Uses up `summed`. The digest is left out if not even the totals fit.
static void encode_digest(struct pieces *pieces, uint64_t max_bytes) {
    struct ht_capture *digest = &pieces->summed;
    struct ht_encoder *encoder = &pieces->digest;
    ht_capture_run(digest)->log = HT_LOG_NONE;
    ht_capture_run(digest)->event_count = 0;
    ht_thin_snapshots(digest, 0);
    encoder->full_chunk_bytes = SIZE_MAX;
    struct ht_detail detail = full_detail(max_bytes);
    detail.most_ended = LEAST_ENDED;
    for (detail.least_share = 32 / (double)max_bytes;;) {
        ht_abridge(digest, detail, &(struct ht_pins){0});
        encoder->out.count = 0;
        for (enum ht_table table = 0; table < HT_TABLE_COUNT; table++)
            encode_table(encoder, digest, table);
        ht_encode_end_chunk_as(encoder, HT_CHUNK_DIGEST);
        if (encoder->out.count <= max_bytes || detail.least_share > 1)
            break;
        detail = less_detail(detail, digest, (double)encoder->out.count / (double)max_bytes);
    }
    encoder->out.count = encoder->out.count <= max_bytes ? encoder->out.count : 0;
}

static uint64_t digest_room(uint64_t body_bytes) {
    return ht_min(ht_max(body_bytes / 5, ht_min(body_bytes / 2, LEAST_DIGEST_BYTES)), MOST_DIGEST_BYTES);
}

static void thin_timeline(struct pieces *pieces, struct ht_capture *capture, uint64_t max_bytes, size_t least_ticks) {
    for (size_t ticks = capture->ticks.count - 1; pieces->timeline.out.count > max_bytes && ticks > least_ticks;) {
        ticks = ht_max(2 * ht_min(ticks, capture->ticks.count - 1) / 3, least_ticks);
        ht_timeline_thin(capture, ticks, true);
        encode_figures(pieces); // Thinning may add life curves.
    }
}

// The timeline may have what the other tables leave, and a third in any case.
static uint64_t timeline_room(const struct pieces *pieces, uint64_t max_bytes, bool leaves_room) {
    uint64_t left = max_bytes - ht_min(fixed_bytes(pieces), max_bytes);
    return ht_max(leaves_room ? left / 2 : left, max_bytes / 3);
}

static void encode_abridged(struct pieces *pieces, struct ht_capture *copy, uint64_t max_bytes,
                            const struct ht_pins *pins) {
    pieces->capture = copy;
    struct ht_detail detail = full_detail(max_bytes);
    while (body_bytes(pieces) > max_bytes && detail.least_share <= 1) {
        detail = less_detail(detail, copy, (double)body_bytes(pieces) / (double)max_bytes);
        ht_abridge(copy, detail, pins);
        ht_capture_warn(copy, ht_abridged_warning);
        encode_body(pieces);
        // Until the stacks are about to fit, the timeline is still shrinking with them.
        if (fixed_bytes(pieces) <= max_bytes - max_bytes / 3 || detail.least_share > 1)
            thin_timeline(pieces, copy, max_bytes - ht_min(fixed_bytes(pieces), max_bytes), 1);
        copy->warnings.count--;
    }
}

bool ht_encode_compact(struct ht_encoder *encoder, struct ht_capture *capture,
                       const struct ht_compact_request *request) {
    uint64_t max_bytes = request->max_bytes - ht_min(request->max_bytes / 6, MOST_DIGEST_BYTES);
    struct pieces pieces = {capture};
    encode_body(&pieces);
    uint64_t room = timeline_room(&pieces, max_bytes, request->leaves_room);
    thin_timeline(&pieces, capture, room, fixed_bytes(&pieces) + room <= max_bytes ? 1 : TICKS_BEFORE_STACKS);
    struct ht_capture copy = {0};
    bool is_abridged = body_bytes(&pieces) > max_bytes;
    if (is_abridged) {
        ht_capture_copy(&copy, capture, true);
        encode_abridged(&pieces, &copy, max_bytes, &request->pins);
    }
    uint64_t left = request->max_bytes - ht_min(body_bytes(&pieces), request->max_bytes);
    if (left)
        encode_digest(&pieces, ht_min(digest_room(body_bytes(&pieces)), left));

    encoder->out.count = 0;
    ht_encode_file_header(encoder);
    const struct ht_encoder *order[] = {&pieces.digest, &pieces.stacks, &pieces.rows, &pieces.sums, &pieces.timeline};
    for (size_t i = 0; i < HT_COUNT(order); i++)
        ht_put_bytes(&encoder->out, order[i]->out.items, order[i]->out.count);
    pieces_deinit(&pieces);
    ht_capture_deinit(&copy);
    return is_abridged;
}
