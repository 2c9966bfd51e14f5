#include "push/batch.h"

#include <sys/random.h>

#include "base/clock.h"
#include "base/hash.h"
#include "push/otlp.h"
#include "push/tables.h"

// pprof's names, which back ends know, in the order in which they are sent. CPU time is known as a count of samples
// times their period, and a period of one nanosecond keeps it exact.
static const struct profile_type {
    const char *name, *unit, *period_name, *period_unit;
    enum ht_metric metric;
    bool counts_blocks;
} types[HT_BATCH_PROFILES] = {
    {"inuse_space", "bytes", "space", "bytes", HT_METRIC_LIVE},
    {"alloc_space", "bytes", "space", "bytes", HT_METRIC_ALLOCATED},
    {"samples", "count", "cpu", "nanoseconds", HT_METRIC_CPU},
    {"wall", "nanoseconds", "wall", "nanoseconds", HT_METRIC_WALL},
    {"inuse_objects", "count", "space", "bytes", HT_METRIC_LIVE, true},
    {"alloc_objects", "count", "space", "bytes", HT_METRIC_ALLOCATED, true},
};

struct builder {
    const struct ht_capture *capture;
    const struct ht_interval *interval;
    struct ht_push_series *series;
    struct ht_batch *batch;
    struct ht_otlp_tables tables;
    struct ht_map sample_ids;
    struct ht_batch_sample wanted;
};

static void put_value_type(struct builder *builder, ht_buffer *out, unsigned field, const char *name,
                           const char *unit) {
    ht_auto_vector ht_buffer type = {0};
    ht_proto_number(&type, OTLP_VALUE_TYPE_NAME, ht_otlp_string(&builder->tables, name));
    ht_proto_number(&type, OTLP_VALUE_TYPE_UNIT, ht_otlp_string(&builder->tables, unit));
    ht_proto_nest(out, field, &type);
}

static void put_heading(struct builder *builder, ht_buffer *out, const struct profile_type *type,
                        int64_t origin_unix_ns) {
    const struct ht_run *run = ht_capture_run(builder->capture);
    const struct ht_interval *interval = builder->interval;
    put_value_type(builder, out, OTLP_PROFILE_SAMPLE_TYPE, type->name, type->unit);
    ht_proto_fixed(out, OTLP_PROFILE_TIME, (uint64_t)(origin_unix_ns + interval->start_ns));
    ht_proto_number(out, OTLP_PROFILE_DURATION, (uint64_t)(interval->end_ns - interval->start_ns));
    put_value_type(builder, out, OTLP_PROFILE_PERIOD_TYPE, type->period_name, type->period_unit);
    ht_proto_number(out, OTLP_PROFILE_PERIOD,
                    type->metric == HT_METRIC_CPU ? 1 : ht_sampling_period(run, type->metric == HT_METRIC_WALL));
    // The id is the same in every attempt, so that a server can tell one that it has had.
    uint8_t id[16];
    if (getrandom(id, sizeof id, GRND_NONBLOCK) == sizeof id)
        ht_proto_bytes(out, OTLP_PROFILE_ID, id, sizeof id);
}

struct ranked_row {
    double share; // Its greatest in any metric.
    uint32_t id;
};

typedef HT_VECTOR(struct ranked_row) ranked_rows;

static int by_falling_share(const void *a, const void *b) {
    const struct ranked_row *first = a, *second = b;
    return first->share != second->share ? ht_order(second->share, first->share) : ht_order(first->id, second->id);
}

static ranked_rows rank_rows(const struct ht_interval *interval, size_t row_count) {
    int64_t totals[HT_METRIC_COUNT] = {0};
    for (enum ht_metric metric = 0; metric < HT_METRIC_COUNT; metric++)
        ht_vector_each (value, &interval->values[metric])
            totals[metric] = ht_plus(totals[metric], value->value);
    ranked_rows rows = {0};
    for (uint32_t id = 1; id < row_count; id++) {
        double share = -1;
        for (enum ht_metric metric = 0; metric < HT_METRIC_COUNT; metric++)
            if (interval->values[metric].count && !ht_tally_is_zero(interval->values[metric].items[id]))
                share = fmax(share, ht_share(interval->values[metric].items[id].value, totals[metric]));
        if (share >= 0)
            ht_vector_push(&rows, (struct ranked_row){share, id});
    }
    ht_vector_sort(&rows, by_falling_share);
    return rows;
}

// A back end still counts a series for some minutes after its last sample.
#define IDLE_NS (1800 * HT_SECOND)

// Returns whether a sample at this time of the run may have these labels. If so, they keep their entry for a while.
static bool admit_series(struct ht_push_series_entry *entries, size_t count, uint64_t hash, int64_t now_ns) {
    struct ht_push_series_entry *found = NULL;
    for (struct ht_push_series_entry *entry = entries; entry < entries + count; entry++)
        if (entry->hash == hash || (!found && entry->expiry_ns <= now_ns))
            found = entry;
    if (found)
        *found = (struct ht_push_series_entry){hash, now_ns + IDLE_NS};
    return found;
}

static bool is_wanted(const void *context, uint32_t id) {
    const struct builder *builder = context;
    const struct ht_batch_sample *sample = &builder->batch->samples.items[id], *wanted = &builder->wanted;
    return sample->stack == wanted->stack && sample->process == wanted->process && sample->thread == wanted->thread &&
           memcmp(sample->tags, wanted->tags, sizeof wanted->tags) == 0;
}

// `hash` is of the sample's other labels. Tags that get no series are still frames of its stack.
static void label_with_tags(struct builder *builder, uint32_t node, uint64_t hash) {
    enum { PPROF_LABEL_BYTES = 12 };
    struct ht_batch_sample *wanted = &builder->wanted;
    memset(wanted->tags, 0, sizeof wanted->tags);
    struct ht_stack_tags tags = ht_tags_of_stack(builder->capture, node);
    for (size_t i = 0; i < tags.count; i++)
        hash += ht_hash_mix(tags.frames[i]);
    if (!tags.count ||
        !admit_series(builder->series->tagged, HT_COUNT(builder->series->tagged), hash, builder->interval->end_ns))
        return;
    for (size_t i = 0; i < tags.count; i++) {
        const char *marker = ht_frame_marker(builder->capture, tags.frames[i]);
        ht_auto_free char *key = ht_tag_key(marker), *value = ht_tag_value(marker);
        if (strcmp(key, "process.pid") != 0 && strcmp(key, "thread.name") != 0)
            wanted->tags[i] = ht_otlp_text_attribute(&builder->tables, key, value);
    }
    wanted->pprof_bytes += tags.count * PPROF_LABEL_BYTES;
}

static uint32_t sample_of(struct builder *builder, const struct ht_row *row) {
    const struct ht_capture *capture = builder->capture;
    struct ht_batch *batch = builder->batch;
    if (batch->samples.count >= HT_PUSH_MAX_SAMPLES || batch->dictionary.count >= HT_PUSH_MAX_BYTES)
        return 0;
    struct ht_batch_sample *wanted = &builder->wanted;
    wanted->stack = ht_otlp_stack(&builder->tables, row->node, HT_PUSH_MAX_DEPTH);
    wanted->pprof_bytes = ht_otlp_sample_bytes_as_pprof(&builder->tables);
    uint32_t pid = ht_image_process(capture, row->image)->pid; // Folded processes have none.
    const char *thread = ht_thread_name(capture, row->thread);
    uint64_t labels = ht_hash_mix(ht_hash_bytes(thread, strlen(thread)) + pid);
    bool has_labels =
        admit_series(builder->series->entries, HT_COUNT(builder->series->entries), labels, builder->interval->end_ns);
    wanted->process = has_labels && pid ? ht_otlp_number_attribute(&builder->tables, "process.pid", pid) : 0;
    wanted->thread = has_labels ? ht_otlp_text_attribute(&builder->tables, "thread.name", thread) : 0;
    label_with_tags(builder, row->node, has_labels ? labels : 0);
    wanted->dictionary_end = batch->dictionary.count;
    wanted->pprof_tables_bytes = ht_otlp_tables_bytes_as_pprof(&builder->tables);
    uint64_t hash = ht_hash_mix(ht_pair(wanted->process, wanted->thread)) ^ wanted->stack;
    uint32_t *id = ht_map_insert_by_hash(&builder->sample_ids, ht_hash_mix(hash), is_wanted, builder);
    if (!*id)
        *id = (uint32_t)ht_vector_push(&batch->samples, *wanted);
    return *id;
}

static void add_samples(struct builder *builder) {
    const struct ht_interval *interval = builder->interval;
    struct ht_batch *batch = builder->batch;
    uint32_t other_stacks = ht_otlp_marker_stack(&builder->tables, "[other stacks]");
    ht_vector_push(&batch->samples, (struct ht_batch_sample){other_stacks, .dictionary_end = batch->dictionary.count});
    ht_auto_vector ranked_rows rows = rank_rows(interval, builder->capture->rows.count);
    ht_vector_each (row, &rows) {
        uint32_t sample = sample_of(builder, &builder->capture->rows.items[row->id]);
        struct ht_tally *sums = batch->samples.items[sample].values;
        for (enum ht_metric metric = 0; metric < HT_METRIC_COUNT; metric++)
            if (interval->values[metric].count)
                sums[metric] = ht_tally_plus(sums[metric], interval->values[metric].items[row->id]);
    }
}

struct ht_batch *ht_batch_create(const struct ht_capture *capture, const struct ht_interval *interval,
                                 struct ht_push_series *series, int64_t origin_unix_ns) {
    struct builder builder = {capture, interval, series, ht_new(struct ht_batch, 1)};
    ht_otlp_tables_init(&builder.tables, capture, &builder.batch->dictionary);
    for (size_t i = 0; i < HT_BATCH_PROFILES; i++) {
        struct ht_batch_profile *profile = &builder.batch->profiles[i];
        *profile = (struct ht_batch_profile){types[i].metric, types[i].counts_blocks};
        if (interval->values[profile->metric].count)
            put_heading(&builder, &profile->heading, &types[i], origin_unix_ns);
    }
    add_samples(&builder);
    ht_otlp_tables_deinit(&builder.tables);
    ht_map_free(&builder.sample_ids);
    return builder.batch;
}

void ht_batch_destroy(struct ht_batch *batch) {
    ht_vector_free(&batch->dictionary);
    ht_vector_free(&batch->samples);
    for (size_t i = 0; i < HT_BATCH_PROFILES; i++)
        ht_vector_free(&batch->profiles[i].heading);
    free(batch);
}

size_t ht_batch_bytes(const struct ht_batch *batch) {
    return batch->dictionary.capacity + batch->samples.capacity * sizeof(struct ht_batch_sample);
}
