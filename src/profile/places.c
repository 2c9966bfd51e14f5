#include "profile/places.h"

#include "base/hash.h"
#include "base/tags.h"
#include "base/tally.h"
#include "base/text.h"
#include "profile/installs.h"

#define IDENTITY_BYTES offsetof(struct ht_place, role)

enum { LONGEST_SEARCH = 12 };

enum use { AS_PYTHON_FILE, AS_NATIVE_FILE, AS_MODULE, AS_NATIVE_FUNCTION, USE_COUNT };

// What has been worked out about one of the capture's strings, which many frames share. Zero means not yet.
struct known_string {
    uint32_t name;
    uint8_t roles[USE_COUNT], purpose;
};

struct builder {
    struct ht_places *places;
    struct known_string *strings;
    uint32_t *first_ids; // For each name, the first place in a function of that name.
    ht_ids next_ids;     // For each place, the next.
    struct ht_map ids;   // The places that came too late for their function's list.
    struct ht_place wanted;
    struct ht_installs installs;
};

static uint32_t name_of(struct builder *builder, uint32_t string) {
    uint32_t *name = &builder->strings[string].name;
    if (!*name)
        *name = ht_dictionary_add(&builder->places->names, ht_capture_string(builder->places->capture, string));
    return *name;
}

static enum ht_role judge(struct builder *builder, const char *text, enum use use) {
    switch (use) {
    case AS_PYTHON_FILE:
        return ht_installs_role_of_python_file(&builder->installs, text);
    case AS_MODULE:
        return ht_installs_role_of_module(&builder->installs, text);
    case AS_NATIVE_FILE:
        return ht_role_of_native_file(text);
    default:
        return ht_role_of_native_function(text);
    }
}

static uint8_t role_of(struct builder *builder, uint32_t string, enum use use) {
    uint8_t *role = &builder->strings[string].roles[use];
    if (!*role)
        *role = (uint8_t)judge(builder, ht_capture_string(builder->places->capture, string), use);
    return *role;
}

static uint8_t purpose_of(struct builder *builder, uint32_t function) {
    uint8_t *purpose = &builder->strings[function].purpose;
    if (!*purpose)
        *purpose = (uint8_t)ht_purpose_of_native_function(ht_capture_string(builder->places->capture, function));
    return *purpose;
}

static uint8_t native_role(struct builder *builder, const struct ht_frame *frame, uint32_t function, uint32_t file) {
    const struct ht_capture *capture = builder->places->capture;
    if (strcmp(ht_capture_string(capture, frame->module), HT_GENERATED_MODULE) == 0)
        return (uint8_t)ht_installs_role_of_generated_code(&builder->installs, ht_capture_string(capture, function),
                                                           ht_capture_string(capture, file));
    uint8_t by_module = role_of(builder, frame->module, AS_MODULE), by_file = role_of(builder, file, AS_NATIVE_FILE);
    uint8_t by_function = role_of(builder, function, AS_NATIVE_FUNCTION);
    uint8_t role = ht_min(by_module, ht_min(by_file, by_function));
    // A library without lines in some lib folder came with an environment, such as conda's.
    if (role == HT_ROLE_OWN_BINARY && strstr(ht_capture_string(capture, frame->module), "/lib/lib"))
        return HT_ROLE_LIBRARY;
    return role;
}

// A tag's value may be any text, so tags come first.
static uint8_t purpose_of_marker(const char *words) {
    if (ht_marker_key_length(words))
        return HT_PURPOSE_TAG;
    if (strcmp(words, HT_COLLECTOR_MARKER) == 0)
        return HT_PURPOSE_COLLECTOR;
    return ht_advice_on_pool(words) ? HT_PURPOSE_POOL : 0;
}

static bool is_wanted(const void *context, uint32_t id) {
    const struct builder *builder = context;
    return memcmp(ht_place_at(builder->places, id), &builder->wanted, IDENTITY_BYTES) == 0;
}

// A function's first lines are found by a short search of recent memory, since a table of all places misses the cache.
static uint32_t *id_of_wanted(struct builder *builder) {
    ht_vector_reserve(&builder->next_ids, builder->places->all.count + 1);
    builder->next_ids.items[builder->places->all.count] = 0;
    uint32_t *id = &builder->first_ids[builder->wanted.function];
    for (size_t steps = 0; steps < LONGEST_SEARCH; steps++, id = &builder->next_ids.items[*id])
        if (!*id || is_wanted(builder, *id))
            return id;
    return ht_map_insert_by_hash(&builder->ids, ht_hash_bytes(&builder->wanted, IDENTITY_BYTES), is_wanted, builder);
}

static uint32_t place_of(struct builder *builder, const struct ht_frame *frame, const struct ht_symbol *symbol) {
    struct ht_place *place = &builder->wanted;
    *place = (struct ht_place){.function = name_of(builder, symbol->function), .kind = frame->kind};
    if (frame->kind != HT_FRAME_MARKER) {
        place->file = name_of(builder, symbol->file);
        place->line = place->file ? symbol->line : 0;
        place->source = symbol->source;
    }
    if (frame->kind == HT_FRAME_PYTHON) {
        place->role = role_of(builder, symbol->file, AS_PYTHON_FILE);
    } else if (frame->kind == HT_FRAME_NATIVE) {
        place->module = name_of(builder, frame->module);
        place->address = place->function ? 0 : frame->address;
        place->role = native_role(builder, frame, symbol->function, place->file ? symbol->file : 0);
        place->purpose = purpose_of(builder, symbol->function);
    } else {
        place->purpose = purpose_of_marker(ht_places_name(builder->places, place->function));
    }
    uint32_t *id = id_of_wanted(builder);
    if (!*id)
        *id = (uint32_t)ht_vector_push(&builder->places->all, *place);
    return *id;
}

static void add_frame(struct builder *builder, const struct ht_frame *frame) {
    const struct ht_symbol *symbols = builder->places->capture->symbols.items;
    ht_ids *ids = &builder->places->of_frames;
    size_t count = 1;
    for (uint32_t symbol = frame->symbol; symbols[symbol].inlined_into; symbol = symbols[symbol].inlined_into)
        count++;
    ht_vector_resize(ids, ids->count + count);
    for (uint32_t inner = 0, symbol = frame->symbol; inner < count; inner++, symbol = symbols[symbol].inlined_into)
        ids->items[ids->count - 1 - inner] = place_of(builder, frame, &symbols[symbol]);
}

// Equal for the instances of one template in one file. 0 for a place in no template.
static uint64_t template_key(const struct ht_places *places, const struct ht_place *place) {
    const char *name = ht_places_name(places, place->function);
    if (place->kind != HT_FRAME_NATIVE || !ht_place_is_own(place) || !strchr(name, '<'))
        return 0;
    uint64_t key = ht_pair(place->file, place->module);
    size_t depth = 0;
    for (const char *next = name + (*name == '<'); *next; next++) {
        depth += *next == '<';
        key = depth ? key : ht_hash_mix(key + (uint8_t)*next);
        depth -= depth && *next == '>';
    }
    return key;
}

#define SEVERAL UINT32_MAX

// Maps a key to its one id, or to SEVERAL. Returns whether it has several.
static bool add_under_key(struct ht_map *ids, uint64_t key, uint32_t id) {
    uint32_t *known = ht_map_insert(ids, key);
    *known = !*known || *known == id ? id : SEVERAL;
    return *known == SEVERAL;
}

static void find_twins(struct ht_places *places) {
    ht_auto_map struct ht_map functions = {0};
    ht_vector_each (place, &places->all) {
        uint64_t key = template_key(places, place);
        if (key)
            add_under_key(&functions, key, place->function);
    }
    ht_vector_each (place, &places->all)
        place->has_twin = functions.count && ht_map_get(&functions, template_key(places, place)) == SEVERAL;
}

static uint64_t file_name_key(const struct ht_places *places, const struct ht_place *place) {
    const char *name = ht_base_name(ht_places_name(places, place->file));
    return ht_hash_bytes(name, strlen(name));
}

static void find_namesakes(struct ht_places *places) {
    ht_auto_map struct ht_map files = {0};
    bool has_any = false;
    ht_vector_each (place, &places->all)
        if (place->file && ht_place_is_own(place))
            has_any |= add_under_key(&files, file_name_key(places, place), place->file);
    ht_vector_each (place, &places->all)
        place->has_namesake =
            has_any && ht_place_is_own(place) && ht_map_get(&files, file_name_key(places, place)) == SEVERAL;
}

void ht_places_init(struct ht_places *places, const struct ht_capture *capture) {
    static const char *const markers[] = {[0] = "",
                                          [HT_PLACE_NO_STACK] = "[no stack]",
                                          [HT_PLACE_INTERPRETER] = "[interpreter]",
                                          [HT_PLACE_OTHER_CODE] = "[other code]",
                                          [HT_PLACE_POOL] = "[a library's pool]"};
    *places = (struct ht_places){.capture = capture, .frame_ends = ht_new(size_t, capture->frames.count)};
    for (size_t id = 0; id < HT_COUNT(markers); id++)
        ht_vector_push(&places->all, (struct ht_place){.function = ht_dictionary_add(&places->names, markers[id])});
    places->all.items[HT_PLACE_POOL].purpose = HT_PURPOSE_POOL;
    ht_vector_resize(&places->of_frames, 0);

    struct builder builder = {places, ht_new(struct known_string, capture->strings.count),
                              ht_new(uint32_t, capture->strings.count + HT_COUNT(markers)), .installs = {capture}};
    for (size_t frame = 1; frame < capture->frames.count; frame++) {
        add_frame(&builder, &capture->frames.items[frame]);
        places->frame_ends[frame] = places->of_frames.count;
    }
    ht_free_all(builder.strings, builder.first_ids);
    ht_vector_free(&builder.next_ids);
    ht_map_free(&builder.ids);
    ht_installs_deinit(&builder.installs);
    find_twins(places);
    find_namesakes(places);
}

void ht_places_deinit(struct ht_places *places) {
    ht_dictionary_free(&places->names);
    ht_vectors_free(&places->all, &places->of_frames);
    free(places->frame_ends);
}

char *ht_place_function(const struct ht_places *places, const struct ht_place *place) {
    if (place->function)
        return ht_copy_text(ht_places_name(places, place->function));
    return place->kind == HT_FRAME_NATIVE ? ht_format("0x%x", place->address) : ht_copy_text("[unknown]");
}

char *ht_place_package(const struct ht_places *places, const struct ht_place *place) {
    if (!place->file && !place->module)
        return ht_place_function(places, place);
    return ht_package_of(ht_places_name(places, place->file), ht_places_name(places, place->module),
                         ht_run_folder(places->capture));
}
