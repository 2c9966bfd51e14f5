#include "profile/leaks/suppressions.h"

#include "base/text.h"

enum { MOST_PATTERNS = 10000 };

#define UNTRIED UINT32_MAX

bool ht_suppressions_read(struct ht_suppressions *suppressions, struct ht_lines *lines, struct ht_error *error) {
    for (char *line; (line = ht_lines_next(lines));) {
        if (!ht_starts_with(line, "leak:"))
            return ht_fail(error, "line %zu: '%.80s' is not a rule such as leak:my_function", lines->number, line);
        const char *pattern = ht_trimmed(line + strlen("leak:"));
        if (!*pattern)
            return ht_fail(error, "line %zu: no function, file or library follows leak:", lines->number);
        if (ht_dictionary_add(&suppressions->patterns, pattern) > MOST_PATTERNS)
            return ht_fail(error, "line %zu: there are more than %d rules", lines->number, MOST_PATTERNS);
    }
    return true;
}

// A pattern without its anchors. Any * in it stands for any text.
struct pattern {
    const char *start, *end;
    bool is_at_start, is_at_end;
};

static struct pattern pattern_of(const char *text) {
    bool is_at_start = *text == '^', is_at_end = ht_ends_with(text, "$");
    return (struct pattern){text + is_at_start, text + strlen(text) - is_at_end, is_at_start, is_at_end};
}

static bool matches(struct pattern pattern, const char *text, size_t length) {
    const char *end = text + length;
    for (const char *part = pattern.start;; pattern.is_at_start = false) {
        const char *star = memchr(part, '*', (size_t)(pattern.end - part));
        size_t part_length = (size_t)((star ? star : pattern.end) - part), left = (size_t)(end - text);
        if (part_length > left)
            return false;
        const char *from = !star && pattern.is_at_end ? end - part_length : text;
        const char *found = memmem(from, pattern.is_at_start ? part_length : (size_t)(end - from), part, part_length);
        if (!found || (pattern.is_at_start && found != text))
            return false;
        if (!star)
            return true;
        text = found + part_length;
        part = star + 1;
    }
}

// LeakSanitizer's C++ names have their parameters and ours do not, so Table::load(int) must do for Table::load.
static struct pattern without_parameters(struct pattern pattern) {
    for (const char *at = pattern.start + 1; at < pattern.end; at++) {
        bool is_in_name = ht_starts_with(at, "(anonymous") ||
                          (at - pattern.start >= 8 && ht_starts_with(at - strlen("operator"), "operator()"));
        if (*at == '(' && !is_in_name && at[-1] != '*')
            return (struct pattern){pattern.start, at, pattern.is_at_start, true};
    }
    return pattern;
}

struct rule {
    struct pattern for_any_name, for_function;
};

struct matcher {
    const struct ht_places *places;
    HT_VECTOR(struct rule) rules;
    uint32_t *of_names[2]; // For each name as a path and as a function: its pattern, 0 or UNTRIED.
};

static uint32_t match_name(struct matcher *matcher, uint32_t name, bool is_function) {
    uint32_t *known = &matcher->of_names[is_function][name];
    if (*known != UNTRIED)
        return *known;
    const char *text = ht_places_name(matcher->places, name);
    size_t length = strlen(text);
    for (uint32_t index = 0; length && index < matcher->rules.count; index++) {
        const struct rule *rule = &matcher->rules.items[index];
        bool has_parameters = is_function && rule->for_function.end != rule->for_any_name.end;
        if (matches(rule->for_any_name, text, length) || (has_parameters && matches(rule->for_function, text, length)))
            return *known = index + 1;
    }
    return *known = 0;
}

static uint32_t match_frame(struct matcher *matcher, uint32_t frame) {
    uint32_t found = 0;
    for (struct ht_place_range span = ht_places_of_frame(matcher->places, frame); !found && span.first < span.end;) {
        const struct ht_place *place = ht_place_at(matcher->places, *span.first++);
        found = match_name(matcher, place->function, true);
        found = found ? found : match_name(matcher, place->file, false);
        found = found ? found : match_name(matcher, place->module, false);
    }
    return found;
}

uint32_t *ht_suppressions_match(const struct ht_suppressions *suppressions, const struct ht_places *places) {
    const struct ht_capture *capture = places->capture;
    struct matcher matcher = {places};
    ht_vector_each (text, &suppressions->patterns.texts)
        ht_vector_push(&matcher.rules, (struct rule){pattern_of(*text), without_parameters(pattern_of(*text))});
    size_t name_count = places->names.texts.count + 1;
    ht_auto_free uint32_t *of_names = memset(ht_new(uint32_t, 2 * name_count), 0xff, 2 * name_count * sizeof *of_names);
    matcher.of_names[false] = of_names;
    matcher.of_names[true] = of_names + name_count;

    uint32_t *of_nodes = ht_new(uint32_t, capture->nodes.count);
    for (size_t id = 1; matcher.rules.count && id < capture->nodes.count; id++) {
        struct ht_node node = capture->nodes.items[id];
        of_nodes[id] = of_nodes[node.parent] ? of_nodes[node.parent] : match_frame(&matcher, node.frame);
    }
    ht_vector_free(&matcher.rules);
    return of_nodes;
}
