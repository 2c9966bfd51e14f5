#include "push/tables.h"

#include "base/hash.h"
#include "base/text.h"
#include "push/otlp.h"

void ht_otlp_tables_init(struct ht_otlp_tables *tables, const struct ht_capture *capture, ht_buffer *out) {
    *tables = (struct ht_otlp_tables){out};
    ht_stacks_init(&tables->stacks, capture, HT_FRAMES_USEFUL, NULL);
    tables->place_locations = ht_new(uint32_t, tables->stacks.places.all.count);
    ht_vector_push(&tables->stack_ends, 0);
    for (unsigned table = OTLP_TABLE_MAPPINGS; table <= OTLP_TABLE_STACKS; table++) {
        static const uint8_t zeros[OTLP_TRACE_ID_BYTES];
        ht_auto_vector ht_buffer entry = {0};
        if (table == OTLP_TABLE_LINKS) {
            ht_proto_bytes(&entry, OTLP_LINK_TRACE, zeros, OTLP_TRACE_ID_BYTES);
            ht_proto_bytes(&entry, OTLP_LINK_SPAN, zeros, OTLP_SPAN_ID_BYTES);
        }
        ht_proto_nest(out, table, &entry);
    }
}

void ht_otlp_tables_deinit(struct ht_otlp_tables *tables) {
    ht_stacks_deinit(&tables->stacks);
    ht_dictionary_free(&tables->strings);
    ht_map_free(&tables->functions);
    ht_map_free(&tables->attributes);
    ht_map_free(&tables->stack_ids);
    free(tables->place_locations);
    ht_vector_free(&tables->stack_runs);
    ht_vector_free(&tables->stack_ends);
    ht_vector_free(&tables->places);
}

// A server refuses the whole request for one string that is not UTF-8.
uint32_t ht_otlp_string(struct ht_otlp_tables *tables, const char *text) {
    ht_auto_free char *printable = ht_text_printable(text);
    uint32_t last = (uint32_t)tables->strings.texts.count, index = ht_dictionary_add(&tables->strings, printable);
    if (index > last)
        ht_proto_text(tables->out, OTLP_TABLE_STRINGS, printable);
    return index;
}

static uint32_t attribute_of(struct ht_otlp_tables *tables, const char *key, uint32_t value, bool is_string) {
    uint32_t name = ht_otlp_string(tables, key), *index = ht_map_insert(&tables->attributes, ht_pair(name, value));
    if (*index)
        return *index;
    ht_auto_vector ht_buffer attribute = {0}, any = {0};
    if (is_string)
        ht_proto_text(&any, OTLP_ANY_TEXT, ht_dictionary_text(&tables->strings, value));
    else
        ht_proto_number(&any, OTLP_ANY_NUMBER, value);
    ht_proto_number(&attribute, OTLP_ATTRIBUTE_KEY, name);
    ht_proto_nest(&attribute, OTLP_ATTRIBUTE_VALUE, &any);
    ht_proto_nest(tables->out, OTLP_TABLE_ATTRIBUTES, &attribute);
    return *index = (uint32_t)tables->attributes.count;
}

uint32_t ht_otlp_text_attribute(struct ht_otlp_tables *tables, const char *key, const char *text) {
    return *text ? attribute_of(tables, key, ht_otlp_string(tables, text), true) : 0;
}

uint32_t ht_otlp_number_attribute(struct ht_otlp_tables *tables, const char *key, uint32_t number) {
    return attribute_of(tables, key, number, false);
}

static uint32_t function_of(struct ht_otlp_tables *tables, const char *name, const char *file) {
    uint32_t name_index = ht_otlp_string(tables, name), file_index = ht_otlp_string(tables, file);
    uint32_t *index = ht_map_insert(&tables->functions, ht_pair(name_index, file_index));
    if (*index)
        return *index;
    ht_auto_vector ht_buffer function = {0};
    ht_proto_number(&function, OTLP_FUNCTION_NAME, name_index);
    ht_proto_number(&function, OTLP_FUNCTION_FILE, file_index);
    ht_proto_nest(tables->out, OTLP_TABLE_FUNCTIONS, &function);
    return *index = (uint32_t)tables->functions.count;
}

// Without an address, so that no server tries to find names of its own.
static uint32_t add_location(struct ht_otlp_tables *tables, uint32_t function, uint32_t line, enum ht_frame_kind kind) {
    static const char *const types[HT_FRAME_KIND_COUNT] = {"", "cpython", "native"};
    ht_auto_vector ht_buffer location = {0}, inner = {0};
    ht_proto_number(&inner, OTLP_LINE_FUNCTION, function);
    ht_proto_number(&inner, OTLP_LINE_NUMBER, line);
    ht_proto_nest(&location, OTLP_LOCATION_LINES, &inner);
    ht_proto_number(&location, OTLP_LOCATION_ATTRIBUTES,
                    ht_otlp_text_attribute(tables, "profile.frame.type", types[kind]));
    ht_proto_nest(tables->out, OTLP_TABLE_LOCATIONS, &location);
    return ++tables->location_count;
}

static uint32_t location_of(struct ht_otlp_tables *tables, uint32_t id) {
    const struct ht_places *places = &tables->stacks.places;
    const struct ht_place *place = ht_place_at(places, id);
    if (!tables->place_locations[id]) {
        ht_auto_free char *name = ht_place_function(places, place);
        uint32_t function = function_of(tables, name, ht_place_path(places, place));
        tables->place_locations[id] = add_location(tables, function, place->line, place->kind);
    }
    return tables->place_locations[id];
}

static uint32_t marker_location(struct ht_otlp_tables *tables, const char *words) {
    return add_location(tables, function_of(tables, words, ""), 0, HT_FRAME_MARKER);
}

// The newest stack is what follows the last of `stack_ends`.
static bool is_newest_stack(const void *context, uint32_t index) {
    const struct ht_otlp_tables *tables = context;
    const size_t *ends = tables->stack_ends.items;
    size_t start = ends[tables->stack_ends.count - 1], length = tables->stack_runs.count - start;
    return ends[index] - ends[index - 1] == length &&
           memcmp(tables->stack_runs.items + ends[index - 1], tables->stack_runs.items + start, length) == 0;
}

static uint32_t end_stack(struct ht_otlp_tables *tables) {
    size_t start = tables->stack_ends.items[tables->stack_ends.count - 1], length = tables->stack_runs.count - start;
    const uint8_t *locations = tables->stack_runs.items + start;
    uint32_t *index =
        ht_map_insert_by_hash(&tables->stack_ids, ht_hash_bytes(locations, length), is_newest_stack, tables);
    if (*index) {
        tables->stack_runs.count = start;
        return *index;
    }
    ht_auto_vector ht_buffer stack = {0};
    ht_proto_bytes(&stack, OTLP_STACK_LOCATIONS, locations, length);
    ht_proto_nest(tables->out, OTLP_TABLE_STACKS, &stack);
    return *index = (uint32_t)ht_vector_push(&tables->stack_ends, tables->stack_runs.count);
}

// Leaf first.
uint32_t ht_otlp_stack(struct ht_otlp_tables *tables, uint32_t node, size_t max_depth) {
    ht_stack_places(&tables->stacks, node, &tables->places);
    size_t depth = tables->places.count, left_out = depth > max_depth ? depth - max_depth + 1 : 0;
    while (depth > left_out)
        ht_put_varint(&tables->stack_runs, location_of(tables, tables->places.items[--depth]));
    if (left_out) {
        // Place 0 is "none", so its slot is free.
        if (!tables->place_locations[0])
            tables->place_locations[0] = marker_location(tables, "[truncated]");
        ht_put_varint(&tables->stack_runs, tables->place_locations[0]);
    }
    return end_stack(tables);
}

size_t ht_otlp_sample_bytes_as_pprof(const struct ht_otlp_tables *tables) {
    enum { VALUE_AND_LABEL_BYTES = 36 };
    size_t id_bytes = 1 + (size_t)(tables->location_count >= 1 << 7) + (size_t)(tables->location_count >= 1 << 14);
    return tables->places.count * id_bytes + VALUE_AND_LABEL_BYTES;
}

size_t ht_otlp_tables_bytes_as_pprof(const struct ht_otlp_tables *tables) {
    enum { ID_BYTES = 6 };
    return tables->out->count - tables->stack_runs.count +
           (tables->location_count + tables->functions.count) * ID_BYTES;
}

uint32_t ht_otlp_marker_stack(struct ht_otlp_tables *tables, const char *words) {
    ht_put_varint(&tables->stack_runs, marker_location(tables, words));
    return end_stack(tables);
}
