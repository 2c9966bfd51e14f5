// The event log as JSON Lines. docs/formats.md lists the keys.
#include "capture/events.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "report/encoding/streams.h"
#include "report/export/writers.h"
#include "report/wording.h"

// Many events share a stack, so its text is kept, up to this much in all.
#define MOST_KEPT_BYTES (16 * HT_MIB)

struct exporter {
    FILE *out;
    const struct ht_query *query;
    struct ht_stacks stacks;
    bool *has_row;
    uint32_t *images; // For each process, that of its last event.
    ht_ids places;
    char **labels;      // For each place, as JSON, or NULL.
    char **stack_texts; // For each node, or NULL.
    ht_ids kept_nodes;
    size_t kept_bytes;
};

static void forget_stacks(struct exporter *exporter) {
    ht_vector_each (node, &exporter->kept_nodes) {
        free(exporter->stack_texts[*node]);
        exporter->stack_texts[*node] = NULL;
    }
    exporter->kept_nodes.count = exporter->kept_bytes = 0;
}

static const char *label_of(struct exporter *exporter, uint32_t place) {
    char **text = &exporter->labels[place];
    if (*text)
        return *text;
    const struct ht_places *places = &exporter->stacks.places;
    ht_auto_free char *label = ht_place_label(places, ht_place_at(places, place));
    ht_buffer quoted = {0};
    FILE *stream = ht_stream_into(&quoted);
    ht_text_write_json(stream, label);
    fclose(stream);
    ht_vector_push(&quoted, '\0');
    return *text = (char *)quoted.items;
}

static const char *stack_text(struct exporter *exporter, uint32_t node) {
    if (exporter->stack_texts[node])
        return exporter->stack_texts[node];
    if (exporter->kept_bytes > MOST_KEPT_BYTES)
        forget_stacks(exporter);
    ht_buffer text = {0};
    ht_stack_places(&exporter->stacks, node, &exporter->places);
    ht_vector_each (place, &exporter->places) {
        const char *label = label_of(exporter, *place);
        ht_put_bytes(&text, ", ", text.count ? 2 : 0);
        ht_put_bytes(&text, label, strlen(label));
    }
    ht_vector_push(&text, '\0');
    ht_vector_push(&exporter->kept_nodes, node);
    exporter->kept_bytes += text.capacity;
    return exporter->stack_texts[node] = (char *)text.items;
}

static void start_line(FILE *out, const char *name, int64_t time_ns) {
    fprintf(out, "{\"event\": \"%s\", \"time_s\": %" PRId64 ".%06" PRId64, name, time_ns / HT_SECOND,
            time_ns % HT_SECOND / HT_MICROSECOND);
}

static void write_block(struct exporter *exporter, const struct ht_event *event) {
    const struct ht_capture *capture = exporter->query->capture;
    const struct ht_row *row = &capture->rows.items[event->row];
    FILE *out = exporter->out;
    fputs(", \"thread\": ", out);
    if (event->thread)
        ht_text_write_json(out, ht_thread_name(capture, event->thread));
    else
        fputs("null", out);
    fprintf(out, ", \"allocator\": \"%s\", \"address\": %" PRIu64 ", \"size\": %" PRIu64 ", \"stack\": [%s]",
            ht_allocator_names[row->allocator], event->address, event->size, stack_text(exporter, row->node));
}

static void write_event(struct exporter *exporter, const struct ht_event *event) {
    const struct ht_capture *capture = exporter->query->capture;
    uint32_t process = capture->images.items[event->image].process, pid = capture->processes.items[process].pid;
    if (exporter->images[process] && exporter->images[process] != event->image) {
        start_line(exporter->out, "exec", event->time_ns);
        fprintf(exporter->out, ", \"pid\": %u}\n", pid);
    }
    exporter->images[process] = event->image;
    start_line(exporter->out, ht_event_names[event->kind], event->time_ns);
    fprintf(exporter->out, ", \"pid\": %u", pid);
    if (event->kind != HT_EVENT_END)
        write_block(exporter, event);
    fputs("}\n", exporter->out);
}

// A block is selected with the thread that allocated it, whichever frees it, so that the selection replays too.
static bool is_selected(const struct exporter *exporter, const struct ht_event *event) {
    const struct ht_query *query = exporter->query;
    return ht_selection_has_image(&query->selection, query->capture, event->image) &&
           ht_selection_has_time(&query->selection, event->time_ns) &&
           (event->kind == HT_EVENT_END || exporter->has_row[event->row]);
}

bool ht_write_events(FILE *out, const struct ht_query *query, struct ht_error *error) {
    const struct ht_capture *capture = query->capture;
    struct exporter exporter = {out, query, .has_row = ht_selection_rows(&query->selection, capture),
                                .images = ht_new(uint32_t, capture->processes.count),
                                .stack_texts = ht_new(char *, capture->nodes.count)};
    ht_stacks_init_for(&exporter.stacks, query);
    exporter.labels = ht_new(char *, exporter.stacks.places.all.count);
    struct ht_event_reader reader = {capture};
    int64_t latest_ns = 0;
    for (const struct ht_event *event; (event = ht_event_reader_next(&reader));) {
        if (ferror(out))
            break;
        latest_ns = ht_max(latest_ns, event->time_ns);
        if (is_selected(&exporter, event))
            write_event(&exporter, event);
    }
    const struct ht_run *run = ht_capture_run(capture);
    if (reader.has_failed || run->log == HT_LOG_CUT || !run->complete) {
        start_line(out, "truncated", latest_ns);
        fputs("}\n", out);
    }
    *error = reader.failure;
    ht_event_reader_deinit(&reader);
    forget_stacks(&exporter);
    for (size_t place = 0; place < exporter.stacks.places.all.count; place++)
        free(exporter.labels[place]);
    ht_free_all(exporter.labels, exporter.has_row, exporter.images, exporter.stack_texts);
    ht_stacks_deinit(&exporter.stacks);
    ht_vectors_free(&exporter.places, &exporter.kept_nodes);
    return !reader.has_failed;
}
