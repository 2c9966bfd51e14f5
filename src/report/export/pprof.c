// A profile in pprof's format. Its fields may come in any order, so each record is written when first needed.
#include "base/hash.h"
#include "base/text.h"
#include "report/encoding/digits.h"
#include "report/encoding/gzip.h"
#include "report/encoding/protobuf.h"
#include "report/export/writers.h"
#include "report/wording.h"

// The field numbers of pprof's profile.proto.
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE,
    PROFILE_MAPPING,
    PROFILE_LOCATION,
    PROFILE_FUNCTION,
    PROFILE_STRING,
    PROFILE_TIME = 9,
    PROFILE_DURATION,
    PROFILE_PERIOD_TYPE,
    PROFILE_PERIOD,
    PROFILE_COMMENT,
    PROFILE_DEFAULT_SAMPLE_TYPE
};
enum { VALUE_TYPE_NAME = 1, VALUE_TYPE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_TEXT };
enum { MAPPING_ID = 1, MAPPING_START, MAPPING_LIMIT, MAPPING_FILE = 5, MAPPING_BUILD_ID, MAPPING_HAS_FUNCTIONS };
enum { MAPPING_HAS_INLINED_FRAMES = 10 };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILE = 4 };

// Marks a frame that a filter hides altogether.
#define NO_LOCATION UINT32_MAX

// A pair of sample types: the blocks or samples of a view, and its bytes or time.
struct metric {
    enum ht_view view;
    const char *count_name, *value_name;
    struct ht_profile profile;
    struct ht_tally so_far;
};

struct exporter {
    const struct ht_capture *capture;
    struct ht_stacks stacks;
    struct ht_gzip gzip;
    ht_buffer profile; // What has not been compressed yet.
    ht_buffer sample, location, record;
    struct ht_dictionary strings;
    struct ht_map mappings, functions, nameless;
    uint32_t *frame_locations[HT_ROLE_OWN + 1]; // By the least role that is shown.
    uint32_t marker_locations[HT_PLACE_POOL + 1];
    uint32_t location_count;
    struct metric metrics[2];
    size_t metric_count;
    ht_buffer labels;  // The last sample's, which most rows share.
    uint64_t labelled; // Its image and thread.
    bool has_tags;
};

static uint32_t string_id(struct exporter *exporter, const char *text) {
    ht_auto_free char *printable = ht_text_printable(text);
    size_t known = exporter->strings.texts.count;
    uint32_t id = ht_dictionary_add(&exporter->strings, printable);
    if (id > known)
        ht_proto_text(&exporter->profile, PROFILE_STRING, printable);
    return id;
}

// A capture has offsets and no addresses, so each module is given 4 GiB of its own.
static uint64_t address_in(uint32_t mapping, uint32_t offset) {
    return ht_pair(mapping, offset);
}

static uint32_t mapping_id(struct exporter *exporter, const char *path, const char *build_id) {
    uint32_t file = string_id(exporter, path), build = string_id(exporter, build_id);
    uint32_t *id = ht_map_insert(&exporter->mappings, ht_pair(file, build));
    if (*id)
        return *id;
    *id = (uint32_t)exporter->mappings.count;
    ht_buffer *mapping = &exporter->record;
    ht_proto_number(mapping, MAPPING_ID, *id);
    ht_proto_number(mapping, MAPPING_START, address_in(*id, 0));
    ht_proto_number(mapping, MAPPING_LIMIT, address_in(*id, UINT32_MAX));
    ht_proto_number(mapping, MAPPING_FILE, file);
    ht_proto_number(mapping, MAPPING_BUILD_ID, build);
    // The HAS fields tell pprof not to look for the binary, which may be on another machine.
    for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINED_FRAMES; field++)
        ht_proto_number(mapping, field, true);
    ht_proto_nest(&exporter->profile, PROFILE_MAPPING, mapping);
    return *id;
}

// Without a system name, or pprof would take the name for C++ and make nothing of <module>.
static uint32_t function_id(struct exporter *exporter, const struct ht_place *place) {
    const struct ht_places *places = &exporter->stacks.places;
    uint32_t path = place->file ? place->file : place->module;
    // What has no name goes by its address.
    uint32_t *id = place->function ? ht_map_insert(&exporter->functions, ht_pair(place->function, path))
                                   : ht_map_insert(&exporter->nameless, ht_pair(place->address, path));
    if (*id)
        return *id;
    *id = (uint32_t)(exporter->functions.count + exporter->nameless.count);
    ht_auto_free char *function = ht_place_function(places, place);
    ht_proto_number(&exporter->record, FUNCTION_ID, *id);
    ht_proto_number(&exporter->record, FUNCTION_NAME, string_id(exporter, function));
    ht_proto_number(&exporter->record, FUNCTION_FILE, string_id(exporter, ht_places_name(places, path)));
    ht_proto_nest(&exporter->profile, PROFILE_FUNCTION, &exporter->record);
    return *id;
}

static uint32_t write_location(struct exporter *exporter, const struct ht_frame *frame, struct ht_place_range range,
                               enum ht_role least_role) {
    ht_buffer *location = &exporter->location;
    while (range.first < range.end) {
        const struct ht_place *place = ht_place_at(&exporter->stacks.places, *--range.end);
        if (!ht_place_is_shown(place, least_role))
            continue;
        uint32_t function = function_id(exporter, place);
        ht_proto_number(&exporter->record, LINE_FUNCTION, function);
        ht_proto_number(&exporter->record, LINE_NUMBER, place->line);
        ht_proto_nest(location, LOCATION_LINE, &exporter->record);
    }
    if (!location->count)
        return NO_LOCATION;
    if (frame->kind == HT_FRAME_NATIVE) {
        uint32_t mapping = mapping_id(exporter, ht_capture_string(exporter->capture, frame->module),
                                      ht_capture_string(exporter->capture, frame->build_id));
        ht_proto_number(location, LOCATION_MAPPING, mapping);
        ht_proto_number(location, LOCATION_ADDRESS, address_in(mapping, frame->address));
    }
    ht_proto_number(location, LOCATION_ID, ++exporter->location_count);
    ht_proto_nest(&exporter->profile, PROFILE_LOCATION, location);
    return exporter->location_count;
}

// Leaf first.
static void put_stack(struct exporter *exporter, ht_buffer *ids, uint32_t node) {
    const struct ht_capture *capture = exporter->capture;
    struct ht_stack_filter filter = ht_stack_filter(&exporter->stacks, node);
    if (filter.stand_in) {
        uint32_t *id = &exporter->marker_locations[filter.stand_in];
        if (!*id)
            *id = write_location(exporter, &capture->frames.items[0],
                                 (struct ht_place_range){&filter.stand_in, &filter.stand_in + 1}, filter.least_role);
        ht_put_varint(ids, *id);
    }
    if (!exporter->frame_locations[filter.least_role])
        exporter->frame_locations[filter.least_role] = ht_new(uint32_t, capture->frames.count);
    for (; node; node = capture->nodes.items[node].parent) {
        uint32_t frame = capture->nodes.items[node].frame, *id = &exporter->frame_locations[filter.least_role][frame];
        if (!*id)
            *id = write_location(exporter, &capture->frames.items[frame],
                                 ht_places_of_frame(&exporter->stacks.places, frame), filter.least_role);
        if (*id != NO_LOCATION)
            ht_put_varint(ids, *id);
    }
}

// Carries fractions of a block over to the next sample, so that the counts add up to the summary's.
static void put_value(ht_buffer *values, struct metric *metric, size_t row) {
    struct ht_tally value = metric->profile.values[row];
    int64_t count_before = ht_block_count(metric->so_far);
    metric->so_far = ht_tally_plus(metric->so_far, value);
    ht_put_varint(values, (uint64_t)(ht_block_count(metric->so_far) - count_before));
    ht_put_varint(values, (uint64_t)value.value);
}

static void put_label(struct exporter *exporter, const char *key, const char *text) {
    if (!*text)
        return;
    ht_proto_number(&exporter->record, LABEL_KEY, string_id(exporter, key));
    ht_proto_number(&exporter->record, LABEL_TEXT, string_id(exporter, text));
    ht_proto_nest(&exporter->labels, SAMPLE_LABEL, &exporter->record);
}

static void put_labels(struct exporter *exporter, const struct ht_row *row) {
    const struct ht_capture *capture = exporter->capture;
    if (!exporter->labels.count || exporter->has_tags || exporter->labelled != ht_pair(row->image, row->thread)) {
        const struct ht_process *process = ht_image_process(capture, row->image);
        struct ht_digits pid;
        exporter->labelled = ht_pair(row->image, row->thread);
        exporter->labels.count = 0;
        put_label(exporter, "pid", process->folded_count ? "[folded]" : ht_digits_of(process->pid, &pid));
        put_label(exporter, "thread", ht_thread_name(capture, row->thread));
    }
    struct ht_stack_tags tags = exporter->has_tags ? ht_tags_of_stack(capture, row->node) : (struct ht_stack_tags){0};
    for (size_t i = 0; i < tags.count; i++) {
        const char *marker = ht_frame_marker(capture, tags.frames[i]);
        ht_auto_free char *key = ht_tag_key(marker), *value = ht_tag_value(marker);
        put_label(exporter, key, value);
    }
    ht_put_bytes(&exporter->sample, exporter->labels.items, exporter->labels.count);
}

static void write_samples(struct exporter *exporter) {
    const struct ht_capture *capture = exporter->capture;
    struct metric *first = exporter->metrics, *last = &first[exporter->metric_count > 1];
    ht_auto_vector ht_buffer numbers = {0};
    for (size_t id = 1; id < capture->rows.count && !ferror_unlocked(exporter->gzip.out); id++) {
        if (ht_tally_is_zero(first->profile.values[id]) && ht_tally_is_zero(last->profile.values[id]))
            continue;
        put_stack(exporter, &numbers, capture->rows.items[id].node);
        ht_proto_nest(&exporter->sample, SAMPLE_LOCATIONS, &numbers);
        for (struct metric *metric = first; metric <= last; metric++)
            put_value(&numbers, metric, id);
        ht_proto_nest(&exporter->sample, SAMPLE_VALUES, &numbers);
        put_labels(exporter, &capture->rows.items[id]);
        ht_proto_nest(&exporter->profile, PROFILE_SAMPLE, &exporter->sample);
        if (exporter->profile.count > 64 * HT_KIB)
            ht_gzip_write(&exporter->gzip, &exporter->profile);
    }
}

static void write_value_type(struct exporter *exporter, unsigned field, const char *name, const char *unit) {
    ht_proto_number(&exporter->record, VALUE_TYPE_NAME, string_id(exporter, name));
    ht_proto_number(&exporter->record, VALUE_TYPE_UNIT, string_id(exporter, unit));
    ht_proto_nest(&exporter->profile, field, &exporter->record);
}

static void write_heading(struct exporter *exporter, enum ht_view view) {
    const struct ht_run *run = ht_capture_run(exporter->capture);
    ht_buffer *profile = &exporter->profile;
    ht_proto_text(profile, PROFILE_STRING, "");
    for (const struct metric *metric = exporter->metrics; metric < exporter->metrics + exporter->metric_count;
         metric++) {
        write_value_type(exporter, PROFILE_SAMPLE_TYPE, metric->count_name, "count");
        write_value_type(exporter, PROFILE_SAMPLE_TYPE, metric->value_name, ht_view_unit(view));
        if (metric->view == view)
            ht_proto_number(profile, PROFILE_DEFAULT_SAMPLE_TYPE, string_id(exporter, metric->value_name));
    }
    write_value_type(exporter, PROFILE_PERIOD_TYPE, ht_view_is_time(view) ? ht_view_names[view] : "space",
                     ht_view_unit(view));
    ht_proto_number(profile, PROFILE_PERIOD, ht_sampling_period(run, ht_view_is_time(view)));
    ht_proto_number(profile, PROFILE_TIME, (uint64_t)run->start_unix_ns);
    ht_proto_number(profile, PROFILE_DURATION, (uint64_t)run->duration_ns);

    // pprof takes the first mapping for the program, and names the profile after it.
    const char *command = ht_capture_string(exporter->capture, run->command);
    ht_auto_free char *program = ht_format("%.*s", (int)strcspn(command, " "), command);
    mapping_id(exporter, program, "");
    ht_proto_number(profile, PROFILE_COMMENT, string_id(exporter, command));
}

static void free_exporter(struct exporter *exporter) {
    ht_stacks_deinit(&exporter->stacks);
    ht_vectors_free(&exporter->profile, &exporter->sample, &exporter->location, &exporter->record, &exporter->labels);
    for (size_t i = 0; i < exporter->metric_count; i++)
        ht_profile_deinit(&exporter->metrics[i].profile);
    ht_dictionary_free(&exporter->strings);
    ht_map_free(&exporter->mappings);
    ht_map_free(&exporter->functions);
    ht_map_free(&exporter->nameless);
    for (size_t role = 0; role < HT_COUNT(exporter->frame_locations); role++)
        free(exporter->frame_locations[role]);
}

static void add_metric(struct exporter *exporter, const struct ht_query *query, struct metric metric) {
    ht_profile_init(&metric.profile, query->capture, &query->selection, metric.view);
    exporter->metrics[exporter->metric_count++] = metric;
}

void ht_write_pprof(FILE *out, const struct ht_query *query) {
    enum ht_view view = query->selection.view;
    struct exporter exporter = {query->capture, .has_tags = ht_capture_has_tags(query->capture)};
    if (ht_view_is_time(view)) {
        add_metric(&exporter, query, (struct metric){view, "samples", ht_view_names[view]});
    } else {
        struct metric in_use = {view == HT_VIEW_ALLOCATED ? HT_VIEW_END : view, "inuse_objects", "inuse_space"};
        struct metric temporary = {view, "temporary_objects", "temporary_space"};
        add_metric(&exporter, query, (struct metric){HT_VIEW_ALLOCATED, "alloc_objects", "alloc_space"});
        add_metric(&exporter, query, view == HT_VIEW_TEMPORARY ? temporary : in_use);
    }
    ht_stacks_init_for(&exporter.stacks, query);
    ht_gzip_start(&exporter.gzip, out);
    write_heading(&exporter, view);
    write_samples(&exporter);
    ht_gzip_finish(&exporter.gzip, &exporter.profile);
    free_exporter(&exporter);
}
