#include "cli/arguments.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/text.h"
#include "base/units.h"

enum { LONGEST = 32 };

// The fewest insertions, deletions, replacements and swaps of neighbours that turn one into the other.
static size_t edit_distance(const char *a, const char *b) {
    size_t a_length = strnlen(a, LONGEST), b_length = strnlen(b, LONGEST), costs[LONGEST + 1][LONGEST + 1] = {0};
    for (size_t i = 0; i <= LONGEST; i++)
        costs[i][0] = costs[0][i] = i;
    for (size_t i = 1; i <= a_length; i++) {
        for (size_t j = 1; j <= b_length; j++) {
            size_t cost = ht_min(costs[i - 1][j], costs[i][j - 1]) + 1;
            cost = ht_min(cost, costs[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost = ht_min(cost, costs[i - 2][j - 2] + 1);
            costs[i][j] = cost;
        }
    }
    return costs[a_length][b_length];
}

void ht_guess_offer(struct ht_guess *guess, const char *word) {
    size_t length = strlen(guess->typed), distance = edit_distance(guess->typed, word);
    bool is_abbreviation = length >= 3 && ht_starts_with(word, guess->typed);
    if ((is_abbreviation || distance <= ht_min(length / 3, 2)) && (!guess->best || distance < guess->distance)) {
        guess->best = word;
        guess->distance = distance;
    }
}

struct parser {
    struct ht_arguments *arguments;
    unsigned groups;
    char *const *next;
    struct ht_error *error;
};

static void give(struct ht_arguments *arguments, const struct ht_option *option, const char *value, bool is_variable) {
    if (!option->value)
        value = option->implied ? option->implied : "";
    arguments->given[option->setting] = (struct ht_given){value, option, is_variable};
    ht_vector_push(&arguments->lists[option->setting], value);
}

void ht_arguments_deinit(struct ht_arguments *arguments) {
    for (size_t setting = 0; setting < HT_SETTING_COUNT; setting++)
        ht_vector_free(&arguments->lists[setting]);
    ht_vector_free(&arguments->operands);
}

struct ht_arguments ht_arguments_copy(const struct ht_arguments *arguments) {
    struct ht_arguments copy = {0};
    memcpy(copy.given, arguments->given, sizeof copy.given);
    for (size_t setting = 0; setting < HT_SETTING_COUNT; setting++)
        ht_vector_each (value, &arguments->lists[setting])
            ht_vector_push(&copy.lists[setting], *value);
    ht_vector_each (operand, &arguments->operands)
        ht_vector_push(&copy.operands, *operand);
    return copy;
}

// `attached` is the value that came in the option's own word, or NULL.
static bool take_option(struct parser *parser, const struct ht_option *option, const char *attached) {
    if (!option->value && attached)
        return ht_fail(parser->error, "--%s takes no value", option->name);
    if (option->value && !attached && *parser->next && !ht_starts_with(*parser->next, "--") &&
        (!option->implied || strchr(*parser->next, ':')))
        attached = *parser->next++;
    attached = attached ? attached : option->implied;
    if (option->value && (!attached || !*attached))
        return ht_fail(parser->error, "--%s needs a value: --%s %s", option->name, option->name, option->value);
    give(parser->arguments, option, attached, false);
    return true;
}

static bool fail_unknown(const struct parser *parser, const char *dashes, const char *word) {
    ht_auto_free char *name = ht_format("%.*s", (int)strcspn(word, "="), word); // The value may be a secret.
    struct ht_guess guess = {name};
    ht_each_option_in (option, parser->groups)
        ht_guess_offer(&guess, option->name);
    if (guess.best)
        return ht_fail(parser->error, "unknown option %s%s; did you mean --%s?", dashes, name, guess.best);
    return ht_fail(parser->error, "unknown option %s%s; --help lists the options", dashes, name);
}

static const struct ht_option *find_option(const struct parser *parser, const char *name, char letter) {
    ht_each_option_in (option, parser->groups)
        if (name ? strcmp(option->name, name) == 0 : option->letter == letter)
            return option;
    return NULL;
}

static bool take_long(struct parser *parser, const char *word) {
    const char *equals = strchr(word, '=');
    ht_auto_free char *name = ht_format("%.*s", (int)strcspn(word, "="), word);
    const struct ht_option *option = find_option(parser, name, 0);
    return option ? take_option(parser, option, equals ? equals + 1 : NULL) : fail_unknown(parser, "--", name);
}

static bool take_letters(struct parser *parser, const char *word) {
    // Otherwise -output would name the file "utput".
    if (find_option(parser, word, 0))
        return fail_unknown(parser, "-", word);
    for (const char *letter = word; *letter; letter++) {
        const struct ht_option *option = find_option(parser, NULL, *letter);
        if (!option)
            return fail_unknown(parser, "-", word);
        if (option->value)
            return take_option(parser, option, letter[1] ? letter + 1 : NULL);
        give(parser->arguments, option, NULL, false);
    }
    return true;
}

static bool is_one_of(const char *text, const char *const words[4]) {
    for (size_t i = 0; i < 4; i++)
        if (strcasecmp(text, words[i]) == 0)
            return true;
    return false;
}

static bool take_variables(struct parser *parser) {
    static const char *const yes[] = {"1", "true", "yes", "on"}, *const no[] = {"0", "false", "no", "off"};
    ht_each_option_in (option, HT_GROUP_RECORD) {
        const struct ht_given *given = &parser->arguments->given[option->setting];
        if (given->text && !given->is_variable)
            continue;
        struct ht_variable_name name = ht_option_variable(option);
        const char *value = ht_variable(name.text);
        if (!*value || ((!option->value || option->implied) && is_one_of(value, no)))
            continue;
        if (!option->value && !is_one_of(value, yes))
            return ht_fail(parser->error, "%s: '%s' is neither 1 nor 0", name.text, value);
        give(parser->arguments, option, option->implied && is_one_of(value, yes) ? option->implied : value, true);
    }
    return true;
}

bool ht_arguments_parse(struct ht_arguments *arguments, unsigned groups, char *const *words, struct ht_error *error) {
    *arguments = (struct ht_arguments){0};
    struct parser parser = {arguments, groups | HT_GROUP_COMMON, words, error};
    for (bool options_ended = false; *parser.next;) {
        char *word = *parser.next++;
        if (options_ended || word[0] != '-' || !word[1]) {
            ht_vector_push(&arguments->operands, word);
            options_ended |= (groups & HT_GROUP_RUN) != 0;
        } else if (strcmp(word, "--") == 0) {
            options_ended = true;
        } else if (word[1] == '-' ? take_long(&parser, word + 2) : take_letters(&parser, word + 1)) {
            options_ended = ht_argument(arguments, HT_SET_MODULE);
        } else {
            return false;
        }
    }
    return !(groups & HT_GROUP_RECORD) || ht_argument(arguments, HT_SET_HELP) || take_variables(&parser);
}

static bool blame(const struct ht_given *given, struct ht_error *error) {
    if (given->is_variable)
        return ht_fail_while(error, "%s", ht_option_variable(given->option).text);
    return ht_fail_while(error, "--%s", given->option->name);
}

static bool fail_range(const struct ht_given *given, bool is_too_small, const char *limit, struct ht_error *error) {
    ht_fail(error, "%s is too %s is %s", given->text, is_too_small ? "small; the least" : "large; the most", limit);
    return blame(given, error);
}

bool ht_argument_size(const struct ht_arguments *arguments, enum ht_setting setting, uint64_t least, uint64_t most,
                      uint64_t *bytes, struct ht_error *error) {
    const struct ht_given *given = &arguments->given[setting];
    if (!given->text)
        return true;
    if (!ht_parse_size(given->text, bytes, error))
        return blame(given, error);
    if (*bytes < least || *bytes > most)
        return fail_range(given, *bytes < least, ht_size_label((int64_t)(*bytes < least ? least : most)).text, error);
    return true;
}

bool ht_argument_number(const struct ht_arguments *arguments, enum ht_setting setting, uint64_t least, uint64_t most,
                        uint64_t *number, struct ht_error *error) {
    const struct ht_given *given = &arguments->given[setting];
    if (!given->text)
        return true;
    if (!ht_parse_whole_number(given->text, number, error))
        return blame(given, error);
    if (*number >= least && *number <= most)
        return true;
    ht_auto_free char *limit = ht_format("%" PRIu64, *number < least ? least : most);
    return fail_range(given, *number < least, limit, error);
}

bool ht_argument_duration(const struct ht_arguments *arguments, enum ht_setting setting, int64_t least_ns, int64_t *ns,
                          struct ht_error *error) {
    const struct ht_given *given = &arguments->given[setting];
    if (!given->text)
        return true;
    if (!ht_parse_duration(given->text, ns, error))
        return blame(given, error);
    return *ns >= least_ns || fail_range(given, true, ht_duration_label(least_ns).text, error);
}

bool ht_argument_choice(const struct ht_arguments *arguments, enum ht_setting setting, unsigned *index,
                        struct ht_error *error) {
    const struct ht_given *given = &arguments->given[setting];
    if (!given->text)
        return true;
    const struct ht_choices *choices = ht_option_of(setting)->choices;
    *index = ht_choice_index(choices, given->text);
    if (*index < choices->count)
        return true;
    struct ht_guess guess = {given->text};
    for (unsigned i = 0; i < choices->count; i++)
        ht_guess_offer(&guess, choices->names[i]);
    ht_auto_free char *list = ht_choices_listed(choices);
    ht_auto_free char *hint = guess.best ? ht_format("; did you mean %s?", guess.best) : NULL;
    ht_fail(error, "'%s' is not %s%s", given->text, list, hint ? hint : "");
    return blame(given, error);
}

int ht_pid_in(const char *word) {
    uint64_t number;
    return ht_parse_whole_number(word, &number, &(struct ht_error){0}) && number <= INT32_MAX ? (int)number : 0;
}

int ht_pid_in_operand(const char *operand) {
    return access(operand, F_OK) == 0 ? 0 : ht_pid_in(operand);
}
