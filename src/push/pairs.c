#include "push/pairs.h"

#include <ctype.h>

#include "base/lines.h"

static struct ht_key_value *find(const ht_pairs *pairs, const char *key) {
    ht_vector_each (pair, pairs)
        if (strcmp(pair->key, key) == 0)
            return pair;
    return NULL;
}

void ht_pairs_set(ht_pairs *pairs, const char *key, const char *value) {
    struct ht_key_value *pair = find(pairs, key);
    char *copy = ht_copy_text(value);
    if (pair) {
        free(pair->value);
        pair->value = copy;
    } else {
        ht_vector_push(pairs, (struct ht_key_value){ht_copy_text(key), copy});
    }
}

const char *ht_pairs_get(const ht_pairs *pairs, const char *key) {
    const struct ht_key_value *pair = find(pairs, key);
    return pair ? pair->value : NULL;
}

// A % that starts no escape stands for itself. Returns false if one is that of a zero byte.
static bool unescape(char *text) {
    char *out = text;
    for (; *text; text++, out++) {
        *out = *text;
        if (*text != '%' || !isxdigit((uint8_t)text[1]) || !isxdigit((uint8_t)text[2]))
            continue;
        *out = (char)strtoul((char[]){text[1], text[2], 0}, NULL, 16);
        if (!*out)
            return false;
        text += 2;
    }
    *out = 0;
    return true;
}

bool ht_pairs_parse(ht_pairs *pairs, const char *list, struct ht_error *error) {
    ht_auto_free char *copy = ht_copy_text(list);
    char *rest = copy;
    for (size_t number = 1; rest; number++) {
        char *value = ht_trimmed(strsep(&rest, ","));
        if (!*value)
            continue;
        char *key = ht_trimmed(strsep(&value, "="));
        if (!value || !*key)
            return ht_fail(error, "entry %zu is not KEY=VALUE", number);
        value = ht_trimmed(value);
        if (!unescape(key) || !unescape(value))
            return ht_fail(error, "entry %zu has a zero byte", number);
        ht_pairs_set(pairs, key, value);
    }
    return true;
}

void ht_pairs_free(ht_pairs *pairs) {
    ht_vector_each (pair, pairs) {
        free(pair->key);
        free(pair->value);
    }
    ht_vector_free(pairs);
}
