#include "names/interner.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/hash.h"
#include "base/shell_word.h"
#include "capture/warnings.h"
#include "symbols/regular_file.h"

void ht_interner_deinit(struct ht_interner *interner) {
    struct ht_map *maps[] = {&interner->strings, &interner->symbols, &interner->frames, &interner->nodes,
                             &interner->module_ids};
    for (size_t i = 0; i < HT_COUNT(maps); i++)
        ht_map_free(maps[i]);
    ht_vector_each (lookup, &interner->lookups)
        ht_lookup_deinit(lookup);
    ht_vector_free(&interner->lookups);
    ht_generated_frames_deinit(&interner->generated);
    ht_vector_free(&interner->links);
    ht_vector_free(&interner->asked_loads);
    ht_scripts_free(&interner->scripts);
    ht_notebook_free(&interner->notebook);
}

struct wanted {
    const struct ht_capture *capture;
    const void *key;
    size_t length;
};

static bool string_matches(const void *context, uint32_t id) {
    const struct wanted *wanted = context;
    const char *string = ht_capture_string(wanted->capture, id);
    return strncmp(string, wanted->key, wanted->length) == 0 && !string[wanted->length];
}

void ht_interner_limit(struct ht_interner *interner, uint64_t max_file_bytes) {
    interner->max_bytes = 4 * ht_min(ht_max(max_file_bytes, 16 * HT_MIB), UINT64_MAX / 4);
}

// A record costs its place in an index too, and a node its share of the rows that outlast their processes.
static bool is_full(struct ht_interner *interner) {
    enum { RECORD_BYTES = 64 };
    const struct ht_capture *capture = interner->capture;
    size_t records = capture->strings.count + capture->symbols.count + capture->frames.count + capture->nodes.count;
    if (!interner->max_bytes || capture->text.count + RECORD_BYTES * records <= interner->max_bytes)
        return false;
    if (!interner->full_frame) {
        interner->full_frame = ht_interner_marker_frame(interner, "[capture full]");
        ht_interner_warn(interner,
                         "the run has too many distinct stacks and names: later ones end at [capture full], and "
                         "totals are still right; raise --max-size");
    }
    return true;
}

// The id of the record that equals `key`. A new one is listed as `new_id`, or left out if that is 0.
static uint32_t intern(const struct ht_interner *interner, struct ht_map *index, bool matches(const void *, uint32_t),
                       const void *key, size_t length, size_t new_id) {
    struct wanted wanted = {interner->capture, key, length};
    if (!new_id)
        return ht_map_get_by_hash(index, ht_hash_bytes(key, length), matches, &wanted);
    uint32_t *id = ht_map_insert_by_hash(index, ht_hash_bytes(key, length), matches, &wanted);
    return *id = *id ? *id : (uint32_t)new_id;
}

static uint32_t intern_bytes(struct ht_interner *interner, const char *bytes, size_t length, bool may_add) {
    size_t count = interner->capture->strings.count;
    uint32_t id = length ? intern(interner, &interner->strings, string_matches, bytes, length, may_add ? count : 0) : 0;
    return id == count ? ht_capture_add_string(interner->capture, bytes, length) : id;
}

static uint32_t intern_string(struct ht_interner *interner, const char *string) {
    return intern_bytes(interner, string, strlen(string), true);
}

uint32_t ht_interner_bytes(struct ht_interner *interner, const char *bytes, size_t length) {
    const struct ht_capture *capture = interner->capture;
    if (!length || !*bytes)
        return 0;
    uint32_t id = intern_bytes(interner, bytes, strnlen(bytes, length), !is_full(interner));
    return id ? id : capture->symbols.items[capture->frames.items[interner->full_frame].symbol].function;
}

void ht_interner_index_strings(struct ht_interner *interner) {
    ht_map_free(&interner->strings);
    for (uint32_t id = 1; id < interner->capture->strings.count; id++) {
        const char *string = ht_capture_string(interner->capture, id);
        if (*string)
            intern(interner, &interner->strings, string_matches, string, strlen(string), id);
    }
}

uint32_t ht_interner_command(struct ht_interner *interner, const char *arguments, size_t length) {
    ht_auto_vector ht_buffer text = {0};
    // A process that has set its title leaves a run of zero bytes after it.
    while (length > 2 && !arguments[length - 1] && !arguments[length - 2] && !arguments[length - 3])
        length--;
    for (size_t at = 0; at < length;) {
        size_t word_length = strnlen(arguments + at, length - at);
        ht_put_bytes(&text, " ", at != 0);
        ht_put_shell_word(&text, arguments + at, word_length);
        at += word_length + 1;
    }
    const char *command = ht_take_text(&text);
    ht_scripts_note_command(&interner->scripts, command);
    ht_auto_free char *masked = ht_mask_command(command, !interner->resolver || interner->resolver->lines);
    return ht_interner_string(interner, masked);
}

uint32_t ht_interner_rewarn(struct ht_interner *interner, uint32_t id, const char *format, ...) {
    enum { MOST_WARNINGS = 50 };
    char text[1024] = "there were" HT_MORE_WARNINGS " than are kept";
    id = id ? id : (uint32_t)ht_min(interner->capture->warnings.count, (size_t)MOST_WARNINGS);
    va_list arguments;
    va_start(arguments, format);
    if (id < MOST_WARNINGS)
        (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (id == interner->capture->warnings.count)
        ht_vector_push(&interner->capture->warnings, (struct ht_warning){0});
    interner->capture->warnings.items[id].text = intern_string(interner, text);
    ht_writer_touch(interner->writer, HT_TABLE_WARNINGS, id);
    return id;
}

// The source of a symbol, and the symbol of a native frame, are filled in later and so are no part of the key.
static bool symbol_matches(const void *context, uint32_t id) {
    const struct wanted *wanted = context;
    struct ht_symbol symbol = wanted->capture->symbols.items[id];
    symbol.source = 0;
    return memcmp(&symbol, wanted->key, sizeof symbol) == 0;
}

static bool frame_matches(const void *context, uint32_t id) {
    const struct wanted *wanted = context;
    struct ht_frame frame = wanted->capture->frames.items[id];
    frame.symbol = frame.kind == HT_FRAME_NATIVE ? 0 : frame.symbol;
    return memcmp(&frame, wanted->key, sizeof frame) == 0;
}

static uint32_t intern_symbol(struct ht_interner *interner, struct ht_symbol symbol, bool may_add) {
    size_t count = interner->capture->symbols.count;
    uint32_t id = intern(interner, &interner->symbols, symbol_matches, &symbol, sizeof symbol, may_add ? count : 0);
    return id == count ? (uint32_t)ht_vector_push(&interner->capture->symbols, symbol) : id;
}

uint32_t ht_interner_symbol(struct ht_interner *interner, struct ht_symbol symbol) {
    return is_full(interner) ? 0 : intern_symbol(interner, symbol, true);
}

static uint32_t intern_frame(struct ht_interner *interner, struct ht_frame frame, bool may_add) {
    size_t count = interner->capture->frames.count;
    uint32_t id = intern(interner, &interner->frames, frame_matches, &frame, sizeof frame, may_add ? count : 0);
    if (id == count)
        ht_vector_push(&interner->capture->frames, frame);
    return id ? id : interner->full_frame;
}

uint32_t ht_interner_named_frame(struct ht_interner *interner, enum ht_frame_kind kind, struct ht_symbol symbol) {
    uint32_t cell = ht_notebook_name(&interner->notebook, symbol.file);
    symbol.file = cell ? cell : symbol.file;
    bool may_add = !is_full(interner);
    return intern_frame(interner, (struct ht_frame){kind, intern_symbol(interner, symbol, may_add)}, may_add);
}

uint32_t ht_interner_tag_frame(struct ht_interner *interner, const char *marker) {
    ht_auto_free char *pair = ht_copy_part(marker + 1, strlen(marker) - strlen("[]"));
    ht_auto_free char *masked = ht_mask_text(pair), *words = ht_format("[%s]", masked);
    return ht_interner_named_frame(interner, HT_FRAME_MARKER, (struct ht_symbol){ht_interner_string(interner, words)});
}

// Processes share a symbol, and each that loaded its code at another time may have had another version of the file.
static void ask_for_source(struct ht_interner *interner, uint32_t id, int64_t loaded_ns) {
    const struct ht_symbol *symbol = &interner->capture->symbols.items[id];
    const char *file = ht_capture_string(interner->capture, symbol->file);
    ht_vector_resize(&interner->asked_loads, interner->capture->symbols.count);
    int64_t *asked_ns = &interner->asked_loads.items[id];
    if (*asked_ns == loaded_ns || !symbol->line || *file == '<' ||
        ht_notebook_name(&interner->notebook, symbol->file) ||
        !ht_is_python_source(&interner->scripts, file, ht_capture_string(interner->capture, symbol->function)))
        return;
    struct ht_lookup lookup = {.subject = id, .loaded_ns = loaded_ns, .is_repeated = *asked_ns};
    ht_vector_push(&lookup.places, (struct ht_resolved_place){.file = ht_copy_text(file), .line = symbol->line});
    ht_vector_push(&interner->lookups, lookup);
    *asked_ns = loaded_ns;
}

uint32_t ht_interner_python_frame(struct ht_interner *interner, struct ht_symbol symbol, int64_t loaded_ns) {
    uint32_t id = ht_interner_named_frame(interner, HT_FRAME_PYTHON, symbol);
    if (interner->resolver)
        ask_for_source(interner, interner->capture->frames.items[id].symbol, loaded_ns);
    return id;
}

// NULL for one too many. Each holds a descriptor or a mapping, and a program may compile and load them without end.
static struct ht_resolver_module *module_of(struct ht_interner *interner, struct ht_frame frame, int pid) {
    enum { MOST_MODULES = 4096 };
    if (interner->resolver->modules.count == MOST_MODULES &&
        !ht_map_get(&interner->module_ids, ht_pair(frame.module, frame.build_id))) {
        if (!interner->modules_warning)
            interner->modules_warning = ht_interner_warn(
                interner, "more than %d modules allocated: the frames of later ones have no names", MOST_MODULES);
        return NULL;
    }
    uint32_t *id = ht_map_insert(&interner->module_ids, ht_pair(frame.module, frame.build_id));
    if (!*id) {
        const char *path = ht_capture_string(interner->capture, frame.module);
        ht_auto_free char *as_seen = ht_format("/proc/%d/root%s", pid, path);
        struct stat status;
        int fd = ht_open_regular(as_seen, &status);
        *id = 1 + ht_resolver_add_module(interner->resolver, fd < 0 ? ht_open_regular(path, &status) : fd, path,
                                         ht_capture_string(interner->capture, frame.build_id));
    }
    return interner->resolver->modules.items[*id - 1];
}

uint32_t ht_interner_native_frame(struct ht_interner *interner, struct ht_frame frame, int pid) {
    bool may_add = !is_full(interner);
    size_t count = interner->capture->frames.count;
    uint32_t id = intern_frame(interner, frame, may_add);
    struct ht_resolver_module *module = id == count && interner->resolver ? module_of(interner, frame, pid) : NULL;
    if (module)
        ht_vector_push(&interner->lookups, (struct ht_lookup){id, module, frame.address});
    return id;
}

// Most nodes have few children, and new ones hang from recent ones, so lists are found in the cache where a table
// would not be.
struct ht_node_links {
    uint32_t depth, first_child, next_sibling;
};

// Returns 0 for a new node, unless it `may_add` one.
static uint32_t find_node(struct ht_interner *interner, uint32_t parent, uint32_t frame, bool may_add) {
    enum { MOST_LISTED = 4 };
    size_t count = interner->capture->nodes.count;
    ht_vector_resize(&interner->links, count + 1);
    struct ht_node_links *links = interner->links.items;
    if (links[parent].depth >= HT_CAPTURE_MAX_DEPTH ||
        (interner->full_frame && interner->capture->nodes.items[parent].frame == interner->full_frame))
        return parent;
    uint32_t *id = &links[parent].first_child;
    for (size_t listed = 1; *id && interner->capture->nodes.items[*id].frame != frame; listed++) {
        if (listed >= MOST_LISTED && !may_add)
            return ht_map_get(&interner->nodes, ht_pair(parent, frame));
        id = listed < MOST_LISTED ? &links[*id].next_sibling : ht_map_insert(&interner->nodes, ht_pair(parent, frame));
    }
    if (!*id && may_add) {
        *id = (uint32_t)ht_vector_push(&interner->capture->nodes, (struct ht_node){parent, frame});
        links[*id].depth = links[parent].depth + 1;
    }
    return *id;
}

uint32_t ht_interner_node(struct ht_interner *interner, uint32_t parent, uint32_t frame) {
    uint32_t node = find_node(interner, parent, frame, !is_full(interner));
    return node ? node : find_node(interner, parent, interner->full_frame, true);
}

ht_ids ht_frames_of_node(const struct ht_capture *capture, uint32_t node) {
    size_t depth = 0;
    for (uint32_t each = node; each; each = capture->nodes.items[each].parent)
        depth++;
    ht_ids frames = {0};
    ht_vector_resize(&frames, depth);
    for (; node; node = capture->nodes.items[node].parent)
        frames.items[--depth] = capture->nodes.items[node].frame;
    return frames;
}

uint32_t ht_interner_hang(struct ht_interner *interner, uint32_t origin, uint32_t node) {
    if (!origin)
        return node;
    ht_auto_vector ht_ids frames = ht_frames_of_node(interner->capture, node);
    ht_vector_each (frame, &frames)
        origin = ht_interner_node(interner, origin, *frame);
    return origin;
}

uint32_t ht_interner_marker_frame(struct ht_interner *interner, const char *words) {
    uint32_t symbol = intern_symbol(interner, (struct ht_symbol){.function = intern_string(interner, words)}, true);
    return intern_frame(interner, (struct ht_frame){.kind = HT_FRAME_MARKER, .symbol = symbol}, true);
}

uint32_t ht_interner_marker_under(struct ht_interner *interner, uint32_t parent, const char *words) {
    return find_node(interner, parent, ht_interner_marker_frame(interner, words), true);
}

// Where a later answer differs from the first, two versions of the file have run, and neither text is right for both.
static void set_source(struct ht_interner *interner, uint32_t id, const char *source, bool is_repeated) {
    const struct ht_symbol *symbol = &interner->capture->symbols.items[id];
    if (!source || strcmp(source, ht_capture_string(interner->capture, symbol->source)) == 0 ||
        (is_repeated && !symbol->source) || ht_notebook_name(&interner->notebook, symbol->file))
        return;
    interner->capture->symbols.items[id].source = is_repeated ? 0 : ht_interner_string(interner, source);
    ht_writer_touch(interner->writer, HT_TABLE_SYMBOLS, id);
}

static void name_frame(struct ht_interner *interner, const struct ht_lookup *answer) {
    uint32_t symbol = 0;
    for (size_t i = 0; i < ht_min(answer->places.count, (size_t)HT_CAPTURE_MAX_INLINED); i++) {
        const struct ht_resolved_place *place = &answer->places.items[i];
        uint32_t function = intern_string(interner, place->function), file = intern_string(interner, place->file);
        size_t known_count = interner->capture->symbols.count;
        symbol = intern_symbol(interner, (struct ht_symbol){function, file, place->line, .inlined_into = symbol}, true);
        set_source(interner, symbol, place->source, symbol < known_count);
    }
    interner->capture->frames.items[answer->subject].symbol = symbol;
    if (symbol)
        ht_writer_touch(interner->writer, HT_TABLE_FRAMES, answer->subject);
}

void ht_interner_resolve(struct ht_interner *interner, bool waits_for_all) {
    ht_notebook_name_symbols(interner);
    if (!interner->resolver)
        return;
    ht_generated_frames_update(interner);
    interner->open_lookups += interner->lookups.count;
    ht_resolver_exchange(interner->resolver, &interner->lookups, waits_for_all);
    interner->open_lookups -= interner->lookups.count;
    ht_vector_each (answer, &interner->lookups) {
        if (answer->module)
            name_frame(interner, answer);
        else
            set_source(interner, answer->subject, answer->places.items[0].source, answer->is_repeated);
        ht_lookup_deinit(answer);
    }
    interner->lookups.count = 0;
}
