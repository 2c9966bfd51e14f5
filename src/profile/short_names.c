#include "profile/short_names.h"

#include "base/hash.h"
#include "base/text.h"

static void remove_all(char *text, const char *part) {
    size_t length = strlen(part);
    for (char *found = text; (found = strstr(found, part));)
        memmove(found, found + length, strlen(found + length) + 1);
}

// NULL if the brackets do not pair up.
static char *without_template_arguments(const char *name) {
    // An operator's name may hold odd brackets, and Rust's <T as Trait>::method starts with one that must stay.
    const char *next = name, *last_part = strstr(name, "::operator");
    char *result = ht_copy_text(name), *kept = result;
    size_t depth = 0;
    for (; *next && (depth || next != last_part); next++) {
        // Rust writes them as function::<T>.
        if (!depth && ht_starts_with(next, "::<") && !ht_starts_with(next, "::<impl "))
            next++;
        else if (*next == '<' && next != name)
            depth++;
        else if (*next == '>' && depth)
            depth -= next[-1] != '-';
        else if (!depth)
            *kept++ = *next;
    }
    memcpy(kept, next, strlen(next) + 1);
    if (!depth)
        return result;
    free(result);
    return NULL;
}

static char *shortened(const struct ht_places *places, const struct ht_place *place, bool keeps_arguments) {
    static const char *const noise[] = {".<locals>",  ".<listcomp>", ".<dictcomp>", ".<setcomp>",
                                        ".<genexpr>", "__cxx11::",   "__1::",       "(anonymous namespace)::"};
    ht_auto_free char *name = ht_place_function(places, place);
    char *shorter = place->kind == HT_FRAME_NATIVE && !keeps_arguments ? without_template_arguments(name) : NULL;
    if (!shorter)
        shorter = ht_copy_text(name);
    for (size_t i = 0; i < HT_COUNT(noise); i++)
        remove_all(shorter, noise[i]);
    return shorter;
}

char *ht_place_short_function(const struct ht_places *places, const struct ht_place *place) {
    return shortened(places, place, false);
}

char *ht_place_distinct_function(const struct ht_places *places, const struct ht_place *place) {
    return shortened(places, place, place->has_twin);
}

static char *joined(const char *first, const char *second) {
    return ht_format("%s%s%s", first, *first && *second ? " " : "", second);
}

// The file's name and its folder say the most, and would be the first to be cut.
static const char *last_two_parts(const char *path) {
    const char *slash = memrchr(path, '/', ht_max((size_t)(ht_base_name(path) - path), 1) - 1);
    return slash ? slash + 1 : path;
}

char *ht_short_position(const struct ht_places *places, const struct ht_place *place) {
    const char *path = ht_place_path(places, place), *name = ht_base_name(path);
    ht_auto_free char *distinct = place->has_namesake ? ht_file_name(places, place) : NULL;
    const char *start = ht_starts_with(name, "__") ? last_two_parts(path) : name;
    start = distinct ? distinct : start;
    return place->line ? ht_format("%s:%u", start, place->line) : ht_copy_text(start);
}

char *ht_line_name(const struct ht_places *places, const struct ht_place *place) {
    ht_auto_free char *position = ht_short_position(places, place);
    ht_auto_free char *function = ht_place_distinct_function(places, place);
    return joined(position, function);
}

// The type alone stands for Rust's <Type as Trait> and <Type>. The caller frees it.
static char *without_trait(const char *function) {
    const char *end = *function == '<' ? strstr(function, ">::") : NULL, *trait = strstr(function, " as ");
    if (!end)
        return ht_copy_text(function);
    return ht_format("%.*s%s", (int)((trait && trait < end ? trait : end) - function - 1), function + 1, end + 1);
}

// HashMap::insert, since everyone knows where that lives. Otherwise the outermost namespace tells more than the library
// that it was linked into, as in "arrow BufferBuilder::Resize".
static char *native_leaf_name(const struct ht_place *place, const char *package, const char *full_name) {
    ht_auto_free char *function = without_trait(full_name);
    const char *previous = function, *last = function;
    for (const char *next = strstr(last, "::"); next; next = strstr(last, "::")) {
        previous = last;
        last = next + strlen("::");
    }
    if (place->purpose == HT_PURPOSE_STANDARD)
        return ht_copy_text(previous);
    return previous == function ? joined(package, function)
                                : ht_format("%.*s %s", (int)strcspn(function, ":"), function, previous);
}

char *ht_leaf_name(const struct ht_places *places, const struct ht_place *place) {
    ht_auto_free char *package = ht_place_package(places, place);
    ht_auto_free char *function = ht_place_short_function(places, place);
    if (!place->function || place->kind == HT_FRAME_MARKER)
        return ht_copy_text(package);
    if (place->kind == HT_FRAME_NATIVE)
        return native_leaf_name(place, package, function);
    if (strcmp(function, "<module>") == 0 && place->role == HT_ROLE_LIBRARY)
        return joined("import", package);
    // A method's own name will do, unless it is one that every class has.
    const char *dot = strrchr(function, '.');
    return joined(package, dot && !ht_starts_with(dot, ".__") ? dot + 1 : function);
}

char *ht_file_name(const struct ht_places *places, const struct ht_place *place) {
    const char *path = ht_place_path(places, place);
    const char *folder = ht_run_folder(places->capture);
    if (!*path)
        return ht_place_function(places, place);
    if (ht_starts_with(ht_base_name(path), "In[")) // A notebook's cell; see names/notebook.h.
        return ht_copy_text(ht_base_name(path));
    const char *within = ht_path_within(path, folder);
    return ht_copy_text(within && ht_place_is_own(place) ? within : last_two_parts(path));
}

static char *place_group_name(const struct ht_places *places, enum ht_grouping by, struct ht_place place) {
    if (by == HT_BY_PACKAGE)
        return ht_place_package(places, &place);
    if (by == HT_BY_FILE)
        return ht_file_name(places, &place);
    if (by >= HT_BY_TASK && !place.function)
        return ht_format("[no %s]", ht_grouping_names[by]);
    if (by == HT_BY_TAG)
        return ht_tag_pair(ht_places_name(places, place.function));
    if (by != HT_BY_LINE)
        place.line = 0;
    return ht_line_name(places, &place);
}

char *ht_group_name(const struct ht_places *places, enum ht_grouping by, uint32_t member) {
    const struct ht_capture *capture = places->capture;
    if (by == HT_BY_THREAD) {
        const char *name = ht_thread_name(capture, member);
        const char *nameless = member ? "[unnamed]" : "[no thread]";
        return ht_copy_text(*name ? name : nameless);
    }
    if (by == HT_BY_ALLOCATOR)
        return ht_copy_text(ht_allocator_names[member]);
    if (by == HT_BY_PROCESS) {
        const struct ht_process *process = &capture->processes.items[member];
        if (process->folded_count)
            return ht_format("[%s folded] %s", ht_count_label(process->folded_count).text,
                             ht_short_command(capture, process));
        return ht_format("%u %s", process->pid, ht_short_command(capture, process));
    }
    return place_group_name(places, by, *ht_place_at(places, member));
}

char *ht_callee_name(const struct ht_places *places, enum ht_grouping by, uint32_t main_place) {
    const struct ht_place *place = ht_place_at(places, main_place);
    if (!main_place || (by >= HT_BY_PACKAGE && place->kind == HT_FRAME_MARKER))
        return NULL;
    return by >= HT_BY_PACKAGE ? ht_line_name(places, place) : ht_leaf_name(places, place);
}

const char *ht_callee_heading(enum ht_grouping by, enum ht_view view) {
    if (by >= HT_BY_PACKAGE)
        return "mostly from";
    return ht_view_is_time(view) ? "spent in" : "allocated in";
}

static uint64_t hash_of(const char *text) {
    return ht_hash_bytes(text, strlen(text));
}

ht_identity ht_group_identity(const struct ht_places *places, enum ht_grouping by, uint32_t member) {
    if (by > HT_BY_FUNCTION) {
        ht_auto_free char *name = ht_group_name(places, by, member);
        const char *path = by == HT_BY_FILE ? ht_place_path(places, ht_place_at(places, member)) : "";
        return hash_of(*path ? path : name) | 1;
    }
    const struct ht_place *place = ht_place_at(places, member);
    uint64_t hash = ht_hash_mix(hash_of(ht_place_path(places, place)) ^
                                ht_pair(by == HT_BY_LINE ? place->line : 0, place->address));
    return ht_hash_mix(hash ^ hash_of(ht_places_name(places, place->function))) | 1;
}

char *ht_name_within(const char *name, size_t columns, const char *ellipsis) {
    enum { LEAST_PATH_COLUMNS = 8 };
    char *text = ht_text_printable(name);
    size_t width = ht_text_width(text), length = strcspn(text, " ");
    for (char *colon = text; (colon = strchr(colon, ':')); colon++) {
        size_t digits = strspn(colon + 1, "0123456789");
        if (digits && (colon[1 + digits] == ' ' || !colon[1 + digits])) {
            length = (size_t)(colon - text);
            break;
        }
    }
    ht_auto_free char *path = ht_format("%.*s", (int)length, text);
    size_t path_width = ht_text_width(path), line_width = strcspn(text + length, " ");
    if (width <= columns || *text == '[' || strstr(path, "::") || !strpbrk(path, "./"))
        return text;
    // The function gives way before the path is gone, but the line's number never does.
    size_t room = ht_max(columns - ht_min(width - path_width, columns), LEAST_PATH_COLUMNS);
    if (text[length + line_width] && room + width - path_width > columns)
        line_width += ht_text_width(ellipsis);
    room = ht_min(room, columns - ht_min(line_width, columns));
    if (room >= path_width || room <= ht_text_width(ellipsis))
        return text;
    // Names in one folder tend to differ at either end, and paths at the last.
    room -= ht_text_width(ellipsis);
    size_t start = strchr(path, '/') ? 0 : ht_text_fitting(path, room / 2);
    size_t tail_room = room - (start ? room / 2 : 0), end = ht_text_fitting(path, path_width - tail_room);
    // A wide character may lie across the cut.
    if (ht_text_width(path + end) > tail_room)
        end = ht_text_fitting(path, path_width - tail_room + 1);
    char *shorter = ht_format("%.*s%s%s", (int)start, text, ellipsis, text + end);
    free(text);
    return shorter;
}
