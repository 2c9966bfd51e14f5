#include "capture/salvage.h"

#include "base/units.h"
#include "capture/decoder.h"
#include "capture/timeline.h"

// Returns the payload, or NULL.
static const uint8_t *find(const ht_buffer *chunks, enum ht_chunk_type type, struct ht_chunk_header *header) {
    for (size_t at = 0; at < chunks->count; at += sizeof *header + header->stored_bytes) {
        memcpy(header, chunks->items + at, sizeof *header);
        if (header->type == type)
            return chunks->items + at + sizeof *header;
    }
    return NULL;
}

enum ht_remains ht_remains_in(const ht_buffer *chunks) {
    struct ht_chunk_header header;
    if (find(chunks, HT_CHUNK_SUMS, &header))
        return HT_REMAINS_ROWS;
    return find(chunks, HT_CHUNK_DIGEST, &header) ? HT_REMAINS_DIGEST : HT_REMAINS_NOTHING;
}

static const struct ht_usage *last_usage(const struct ht_capture *capture) {
    return &capture->ticks.items[capture->ticks.count - 1].usage;
}

static void add_lost_ticks(struct ht_capture *capture, const struct ht_capture *sums) {
    ht_auto_vector ht_changes changes = {0};
    for (uint32_t id = 1; id < capture->rows.count; id++) {
        const struct ht_row *row = &capture->rows.items[id], *sum = &sums->rows.items[id];
        ht_vector_push(&changes, (struct ht_change){id, ht_tally_minus(sum->live, row->live),
                                                    ht_tally_minus(sum->total, row->total)});
    }
    // The highs of the whole run belong to this tick only if no earlier one has them.
    struct ht_usage usage = *last_usage(sums);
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
        int64_t known_ns = last_usage(capture)->time_ns;
        size_t known_steps = capture->steps.count;
        struct ht_cut *cut = &capture->cut;
        // The cut may fall among the steps of one tick.
        *cut = (struct ht_cut){.has_lost_ticks = known_ns < last_usage(&sums)->time_ns,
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

bool ht_salvage(struct ht_capture *capture, const ht_buffer *chunks, struct ht_error *error) {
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
