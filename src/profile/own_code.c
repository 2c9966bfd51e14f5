// Lets the user overrule the guess at which code is theirs.
#include "profile/places.h"

#include <ctype.h>

#include "base/text.h"

enum verdict { NOT_JUDGED, NOT_NAMED, MINE, NOT_MINE };

// The ways to read a name.
struct pattern {
    char *paths[2]; // From the run's folder, and from the current one.
    char *words;    // As a package, or as some of a path's parts. NULL if it starts with /, ./ or ../.
    enum verdict verdict;
};

typedef HT_VECTOR(struct pattern) patterns;

// Without ".", ".." or a final slash, so the root is empty. The files may be on another machine.
static char *absolute_path(const char *folder, const char *path) {
    ht_auto_free char *whole = ht_format("/%s/%s", *path == '/' ? "" : folder, path);
    char *result = ht_new(char, strlen(whole) + 1), *end = result, *rest;
    for (const char *part = strtok_r(whole, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
        if (strcmp(part, "..") == 0)
            end = end > result ? memrchr(result, '/', (size_t)(end - result)) : end;
        else if (strcmp(part, ".") != 0)
            end += sprintf(end, "/%s", part);
    }
    *end = '\0';
    return result;
}

static struct pattern pattern_of(const char *name, enum verdict verdict, const struct ht_capture *capture) {
    ht_auto_free char *here = getcwd(NULL, 0);
    struct pattern pattern = {
        {absolute_path(ht_run_folder(capture), name), absolute_path(here ? here : ht_run_folder(capture), name)},
        .verdict = verdict};
    char after_dots = name[strspn(name, ".")];
    if (after_dots && after_dots != '/') {
        ht_auto_free char *tidy = absolute_path("", name);
        pattern.words = *tidy ? ht_copy_text(tidy + 1) : NULL;
    }
    return pattern;
}

static void free_pattern(struct pattern *pattern) {
    ht_free_all(pattern->paths[0], pattern->paths[1], pattern->words);
}

// My-App.db stands for my_app/db.
static bool stands_for(unsigned char typed, unsigned char real) {
    return tolower(typed) == tolower(real) || (typed == '-' && real == '_') || (typed == '.' && real == '/');
}

// Where `words` end if `text` starts with them, or NULL. They may lack a file's extension, or a crate's version.
static const char *after_words(const char *text, const char *words) {
    for (; *words; words++, text++)
        if (!stands_for((unsigned char)*words, (unsigned char)*text))
            return NULL;
    bool is_whole = !*text || *text == '/' || (*text == '.' && !strchr(text, '/'));
    return is_whole || (*text == '-' && isdigit((unsigned char)text[1])) ? text : NULL;
}

// How far into an absolute path the pattern reaches. 0 if it does not fit.
static size_t reach_of(const struct pattern *pattern, const char *path, const char *folder) {
    const char *installed = ht_path_within_python(path), *end = path;
    for (size_t i = 0; i < HT_COUNT(pattern->paths); i++) {
        const char *after = ht_starts_with(path, pattern->paths[i]) ? path + strlen(pattern->paths[i]) : NULL;
        // A project's folder does not claim the virtual environment in it.
        if (after && (!*after || *after == '/') && (!installed || after + 1 >= installed))
            end = ht_max(end, after);
    }
    if (!pattern->words)
        return (size_t)(end - path);
    const char *within = installed ? installed : ht_path_within(path, folder);
    // The package json is not pandas/io/json.
    bool is_package = installed && !strchr(pattern->words, '/') && !ht_ends_with(pattern->words, ".py");
    for (const char *part = within ? within : path + 1; part;) {
        const char *after = after_words(part, pattern->words), *slash = strchr(part, '/');
        end = after ? ht_max(end, after) : end;
        part = slash ? slash + 1 : NULL;
        if (is_package && part)
            part = strstr(ht_base_name(path), ".so") ? ht_base_name(path) : NULL;
    }
    return (size_t)(end - path);
}

static enum verdict judge(const struct pattern *all, size_t count, const char *file, const struct ht_capture *capture) {
    if (!*file)
        return NOT_NAMED;
    // <string> and its like are in no folder.
    ht_auto_free char *path = absolute_path(*file == '<' ? "" : ht_run_folder(capture), file);
    enum verdict verdict = NOT_NAMED;
    size_t furthest = 1;
    for (size_t i = 0; *path && i < count; i++) {
        size_t reach = reach_of(&all[i], path, ht_run_folder(capture));
        if (reach >= furthest) {
            furthest = reach;
            verdict = all[i].verdict;
        }
    }
    return verdict;
}

// Allocators stay what they are, and so does the standard library's code within the user's module.
static enum ht_role role_as_own(const struct ht_places *places, const struct ht_place *place, bool is_file_named) {
    if (place->kind != HT_FRAME_NATIVE)
        return HT_ROLE_OWN;
    enum ht_role by_file = is_file_named ? HT_ROLE_OWN : ht_role_of_native_file(ht_places_name(places, place->file));
    enum ht_role by_function = ht_role_of_native_function(ht_places_name(places, place->function));
    return ht_min(by_file, by_function);
}

void ht_own_code_apply(const struct ht_own_code *own_code, struct ht_places *places) {
    ht_auto_vector patterns all = {0};
    ht_vector_each (name, &own_code->mine)
        ht_vector_push(&all, pattern_of(*name, MINE, places->capture));
    ht_vector_each (name, &own_code->not_mine)
        ht_vector_push(&all, pattern_of(*name, NOT_MINE, places->capture));
    if (!all.count)
        return;
    ht_auto_free uint8_t *verdicts = ht_new(uint8_t, places->names.texts.count + 1);
    ht_vector_each (place, &places->all) {
        uint32_t names[] = {place->file, place->module};
        for (size_t i = 0; i < HT_COUNT(names); i++)
            if (verdicts[names[i]] == NOT_JUDGED)
                verdicts[names[i]] =
                    (uint8_t)judge(all.items, all.count, ht_places_name(places, names[i]), places->capture);
        bool is_file_named = verdicts[place->file] != NOT_NAMED;
        enum verdict verdict = verdicts[is_file_named ? place->file : place->module];
        if (verdict == NOT_MINE)
            place->role = (uint8_t)ht_min(place->role, HT_ROLE_LIBRARY);
        else if (verdict == MINE && place->role > HT_ROLE_PLUMBING)
            place->role = (uint8_t)role_as_own(places, place, is_file_named);
    }
    ht_vector_each (pattern, &all)
        free_pattern(pattern);
}

bool ht_own_code_is_found(const char *name, const struct ht_capture *capture) {
    ht_auto_free bool *is_path = ht_new(bool, capture->strings.count);
    ht_vector_each (symbol, &capture->symbols)
        is_path[symbol->file] = true;
    ht_vector_each (frame, &capture->frames)
        is_path[frame->module] = true;
    struct pattern pattern = pattern_of(name, MINE, capture);
    bool is_found = false;
    for (uint32_t id = 1; id < capture->strings.count && !is_found; id++)
        is_found = is_path[id] && judge(&pattern, 1, ht_capture_string(capture, id), capture) == MINE;
    free_pattern(&pattern);
    return is_found;
}
