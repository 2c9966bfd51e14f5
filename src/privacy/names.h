// Tells from the name of an option, a variable or a header whether its value is a secret.
#pragma once

#include "base/compiler.h"

enum ht_secrecy {
    HT_NOT_SECRET,
    HT_MAYBE_SECRET, // Such as `key`, which sorts as often as it unlocks. The value decides.
    HT_SECRET,
};

// A name is taken as words, however they are joined: --api-key, API_KEY and apiKey are one name.
enum ht_secrecy ht_secrecy_of(const char *name, size_t length);

// Whether to mask this value of this name. A switch's value, such as `true` or `0`, is never masked.
bool ht_is_secret_value(const char *name, size_t name_length, const char *value, size_t value_length);

// Whether an option such as --no-password or --ask-pass is a switch, so that the next argument is not its value.
bool ht_is_switch_name(const char *name, size_t length);

// Whether `word` is in `list`, where each word has a space on both sides.
bool ht_is_listed(const char *list, const char *word, size_t length);
