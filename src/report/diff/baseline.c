#include "report/diff/baseline.h"

#include <inttypes.h>

#include "base/text.h"
#include "privacy/source_files.h"
#include "report/wording.h"

#define TITLE "heaptide baseline "

enum { VERSION = 1, MOST_ROWS = 500, MOST_SOURCE_COLUMNS = 200 };
enum field { VALUE, ERROR, FILE_NAME, FUNCTION, SOURCE, FIELD_COUNT };

// The source line comes last, so it alone may hold the bar that ends a field.
static const char *respelled(struct ht_side *side, const char *text, bool is_source) {
    ht_auto_free char *printable = ht_text_printable(text);
    if (is_source)
        printable[ht_text_fitting(printable, MOST_SOURCE_COLUMNS)] = '\0';
    ht_auto_vector ht_buffer spelling = {0};
    for (const char *next = ht_trimmed(printable); *next; next++) {
        bool is_bar = *next == '|' && !is_source;
        ht_put_bytes(&spelling, is_bar ? "\\x7c" : next, is_bar ? 4 : 1);
    }
    ht_vector_push(&spelling, 0);
    if (strcmp(text, (const char *)spelling.items) == 0)
        return text;
    return ht_dictionary_text(&side->texts, ht_dictionary_add(&side->texts, (const char *)spelling.items));
}

void ht_spell_for_baseline(struct ht_side *side) {
    ht_vector_each (line, &side->lines) {
        line->file = respelled(side, line->file, false);
        line->function = respelled(side, line->function, false);
        line->source = respelled(side, line->source, true);
    }
}

// A baseline knows no command lines. So a file without an ending is taken for a script.
static bool is_from_settings(const struct ht_line *line) {
    return strcmp(line->function, "<module>") == 0 && strchr(ht_base_name(line->file), '.') &&
           !ht_is_python_source(&(struct ht_scripts){0}, line->file, line->function);
}

static const char *redacted_source(struct ht_side *side, const struct ht_line *line, bool keeps_source) {
    if (side->by != HT_BY_PROCESS && (!keeps_source || is_from_settings(line)))
        return "";
    ht_auto_free char *masked = side->by == HT_BY_PROCESS ? ht_mask_command(line->source, keeps_source)
                                                          : ht_mask_code(line->source, ht_syntax_of(line->file));
    return ht_dictionary_text(&side->texts, ht_dictionary_add(&side->texts, masked));
}

void ht_redact_baseline(struct ht_side *side, bool keeps_source) {
    ht_auto_map struct ht_map duplicates = {0};
    size_t kept = 0;
    for (size_t i = 0; i < side->lines.count; i++) {
        struct ht_line line = side->lines.items[i];
        line.source = redacted_source(side, &line, keeps_source);
        bool is_masked = *line.source && strcmp(line.source, side->lines.items[i].source) != 0;
        // Lines that differed only in their secrets are one row, as they are on a capture's side.
        uint32_t none = 0, *duplicate = is_masked ? ht_map_insert(&duplicates, ht_line_hash(&line)) : &none;
        if (*duplicate) {
            struct ht_amount *amount = &side->owners.items[*duplicate - 1].amount;
            ht_amount_add(amount, side->owners.items[i].amount);
            side->lines.items[*duplicate - 1].value = amount->tally.value;
        } else {
            side->lines.items[kept] = line;
            side->owners.items[kept] = side->owners.items[i];
            *duplicate = (uint32_t)++kept;
        }
    }
    side->lines.count = side->owners.count = kept;
}

// To three digits, unless that would be off by more than `slack`.
static struct ht_label label_within(enum ht_view view, int64_t value, int64_t slack) {
    struct ht_label label = ht_value_label(view, value);
    int64_t rounded;
    if (!ht_parse_value(view, label.text, &rounded, &(struct ht_error){0}) || llabs(rounded - value) > slack)
        snprintf(label.text, sizeof label.text, "%" PRId64 " %s", value, ht_view_is_time(view) ? "ns" : "B");
    return label;
}

static void write_amount(FILE *out, enum ht_view view, struct ht_amount amount) {
    int64_t error = ht_amount_error(amount);
    fprintf(out, "%s | %s", label_within(view, ht_max(amount.tally.value, 0), error / 8).text,
            error ? label_within(view, error, error / 8).text : "0");
}

static int alphabetically(const void *a, const void *b) {
    const struct ht_line *first = *(const struct ht_line *const *)a, *second = *(const struct ht_line *const *)b;
    return strcmp(first->file, second->file) ?: strcmp(first->function, second->function) ?: strcmp(first->source, second->source) ?: ht_order(first->number, second->number);
}

// Smaller rows would come and go from run to run. A power of two stays the same while the total wavers.
static int64_t least_listed(const struct ht_side *side) {
    int64_t least = ht_max(side->total.tally.value / MOST_ROWS, ht_amount_error(side->total) / 4);
    return least > 1 ? (int64_t)1 << (63 - __builtin_clzll((uint64_t)least)) : 1;
}

static void write_row(FILE *out, const struct ht_side *side, const struct ht_line *line) {
    write_amount(out, side->view, side->owners.items[line - side->lines.items].amount);
    fprintf(out, " | %s | %s |", line->file, line->function);
    if (*line->source)
        fprintf(out, " %s", line->source);
    else if (line->number)
        fprintf(out, " (line %u)", line->number);
    fputc('\n', out);
}

void ht_write_baseline(FILE *out, const struct ht_side *side, const ht_baseline_options *options) {
    const char *key = side->by == HT_BY_TAG && side->stacks ? side->stacks->tag_key : NULL;
    fprintf(out, TITLE "%d\nview: %s\nby: %s%s%s\nlevel: %s\n", VERSION, ht_view_names[side->view],
            ht_grouping_names[side->by], key ? ":" : "", key ? key : "", ht_level_names[side->level]);
    ht_vector_each (option, options) {
        ht_auto_free char *value = ht_text_printable(option->value);
        fprintf(out, "%s: %s\n", option->name, value);
    }
    int64_t least = least_listed(side);
    ht_auto_vector HT_VECTOR(const struct ht_line *) listed = {0};
    ht_vector_each (line, &side->lines)
        if (line->value >= least)
            ht_vector_push(&listed, line);
    ht_vector_sort(&listed, alphabetically);
    fputs("\n# value | error | file | function | source\n", out);
    ht_vector_each (line, &listed)
        write_row(out, side, *line);
    fprintf(out, "\nomitted below: %s\ntotal: ", label_within(side->view, least, 0).text);
    write_amount(out, side->view, side->total);
    fputc('\n', out);
}

enum key { VIEW, BY, LEVEL, OMITTED_BELOW, TOTAL, KEY_COUNT };

static const char *const keys[KEY_COUNT] = {"view", "by", "level", "omitted below", "total"};

struct reader {
    struct ht_side *side;
    ht_baseline_options *options;
    bool has_key[KEY_COUNT];
};

// The last field takes all that is left. Returns false if there are too few.
static bool split(char *text, char **fields, size_t count) {
    for (size_t i = 0; i < count && text; i++)
        fields[i] = ht_trimmed(i + 1 < count ? strsep(&text, "|") : text);
    return text;
}

static bool read_amount(enum ht_view view, char *const *fields, struct ht_amount *amount, struct ht_error *error) {
    int64_t deviation;
    if (!ht_parse_value(view, fields[VALUE], &amount->tally.value, error) ||
        !ht_parse_value(view, fields[ERROR], &deviation, error))
        return false;
    amount->variance = (double)deviation * (double)deviation;
    return true;
}

static bool read_row(struct ht_side *side, char *text, struct ht_error *error) {
    char *fields[FIELD_COUNT];
    struct ht_owner owner = {0};
    if (!split(text, fields, FIELD_COUNT))
        return ht_fail(error, "a row needs five fields: value | error | file | function | source");
    if (!read_amount(side->view, fields, &owner.amount, error))
        return false;
    struct ht_line line = {fields[FILE_NAME], fields[FUNCTION], fields[SOURCE], 0, owner.amount.tally.value};
    if (ht_starts_with(line.source, "(line ")) {
        char *end;
        uint32_t number = (uint32_t)strtoul(line.source + strlen("(line "), &end, 10);
        if (strcmp(end, ")") == 0)
            line = (struct ht_line){line.file, line.function, "", number, line.value};
    }
    ht_vector_push(&side->lines, line);
    ht_vector_push(&side->owners, owner);
    return true;
}

static bool read_value(struct ht_side *side, enum key key, char *value, struct ht_error *error) {
    char *fields[ERROR + 1];
    bool is_known;
    switch (key) {
    case VIEW:
        side->view = ht_choice_index(&(struct ht_choices){ht_view_names, HT_VIEW_MOMENT + 1}, value);
        is_known = side->view <= HT_VIEW_MOMENT;
        break;
    case BY:
        side->by = ht_grouping_key(value) ? HT_BY_TAG : ht_choice_index(&ht_grouping_choices, value);
        side->typed_by = ht_dictionary_text(&side->texts, ht_dictionary_add(&side->texts, value));
        is_known = side->by < HT_BY_COUNT;
        break;
    case LEVEL:
        side->level = HT_LEVEL_SAMPLE + ht_choice_index(&ht_level_choices, value);
        is_known = side->level <= HT_LEVEL_COUNT;
        break;
    case OMITTED_BELOW:
        return ht_parse_value(side->view, value, &side->omitted_below, error);
    default:
        return split(value, fields, HT_COUNT(fields)) ? read_amount(side->view, fields, &side->total, error)
                                                      : ht_fail(error, "the total needs two fields: value | error");
    }
    return is_known || ht_fail(error, "'%.80s' is no value for %s", value, keys[key]);
}

static bool read_line(struct reader *reader, char *line, size_t number, struct ht_error *error) {
    bool is_row = *line >= '0' && *line <= '9';
    if (!is_row && !strchr(line, ':'))
        return ht_fail(error, "'%.80s' is neither a row nor a key with its value", line);
    const char *name = is_row ? "" : ht_trimmed(strsep(&line, ":"));
    enum key key = ht_choice_index(&(struct ht_choices){keys, KEY_COUNT}, name);
    if (!reader->has_key[VIEW] && (is_row || key == OMITTED_BELOW || key == TOTAL))
        return ht_fail(error, "the view must come before any value");
    if (is_row)
        return read_row(reader->side, line, error);
    if (key == KEY_COUNT) {
        ht_vector_push(reader->options, (struct ht_baseline_option){name, ht_trimmed(line), number});
        return true;
    }
    if (reader->has_key[key])
        return ht_fail(error, "'%s' is given twice", name);
    reader->has_key[key] = true;
    return read_value(reader->side, key, ht_trimmed(line), error);
}

bool ht_read_baseline(struct ht_lines *lines, struct ht_side *side, ht_baseline_options *options,
                      struct ht_error *error) {
    const char *title = ht_lines_next(lines);
    uint64_t version;
    if (!title || !ht_starts_with(title, TITLE) || !ht_parse_whole_number(title + strlen(TITLE), &version, error))
        return ht_fail(error, "it is not a capture, nor a baseline, whose first line is '" TITLE "%d'", VERSION);
    if (version != VERSION)
        return ht_fail(error, "it is a baseline of version %" PRIu64 ", and this heaptide reads version %d", version,
                       VERSION);
    struct reader reader = {side, options};
    for (char *line; (line = ht_lines_next(lines));)
        if (!read_line(&reader, line, lines->number, error))
            return ht_fail_while(error, "line %zu", lines->number);
    if (!reader.has_key[TOTAL])
        return ht_fail(error, "it ends without its total, so it may have been cut short");
    return true;
}
