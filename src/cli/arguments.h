// What the user typed or set in the environment, checked against the table of options.
#pragma once

#include "base/error.h"
#include "base/vector.h"
#include "cli/options.h"

struct ht_arguments {
    struct ht_given {
        const char *text; // NULL if the setting was not given.
        const struct ht_option *option;
        bool is_variable;
    } given[HT_SETTING_COUNT];
    ht_texts lists[HT_SETTING_COUNT]; // Every value that a setting was given, for options that may be repeated.
    HT_VECTOR(char *) operands;
};

// `words` follow the command's name and end with NULL. Call ht_arguments_deinit even after a failure.
bool ht_arguments_parse(struct ht_arguments *arguments, unsigned groups, char *const *words, struct ht_error *error);
void ht_arguments_deinit(struct ht_arguments *arguments);

// A copy that can be added to. It borrows the same words, and needs its own ht_arguments_deinit.
struct ht_arguments ht_arguments_copy(const struct ht_arguments *arguments);

static inline const char *ht_argument(const struct ht_arguments *arguments, enum ht_setting setting) {
    return arguments->given[setting].text;
}

// The typed readers leave the result alone if the setting was not given. An error names the option or variable.
bool ht_argument_size(const struct ht_arguments *arguments, enum ht_setting setting, uint64_t least, uint64_t most,
                      uint64_t *bytes, struct ht_error *error);
bool ht_argument_number(const struct ht_arguments *arguments, enum ht_setting setting, uint64_t least, uint64_t most,
                        uint64_t *number, struct ht_error *error);
bool ht_argument_duration(const struct ht_arguments *arguments, enum ht_setting setting, int64_t least_ns, int64_t *ns,
                          struct ht_error *error);
bool ht_argument_choice(const struct ht_arguments *arguments, enum ht_setting setting, unsigned *index,
                        struct ht_error *error);

// The process id that a word is, or 0. In an operand, a file of that name comes first.
int ht_pid_in(const char *word);
int ht_pid_in_operand(const char *operand);

// Finds what a mistyped word was meant to be. Start with `typed` alone, and offer it each word that would be right.
struct ht_guess {
    const char *typed;
    const char *best; // NULL while none is near.
    size_t distance;
};

void ht_guess_offer(struct ht_guess *guess, const char *word);
