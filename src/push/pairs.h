// Keys with values, as OpenTelemetry's variables list them: key=value,key=value, with %-escapes.
#pragma once

#include "base/error.h"
#include "base/vector.h"

struct ht_key_value {
    char *key, *value; // Owned.
};

typedef HT_VECTOR(struct ht_key_value) ht_pairs;

// Keeps copies. A key that is there already gets the new value.
void ht_pairs_set(ht_pairs *pairs, const char *key, const char *value);

// NULL if the key is not there.
const char *ht_pairs_get(const ht_pairs *pairs, const char *key);

// Sets each pair in `list`. An error quotes none of it, since it may hold secrets.
bool ht_pairs_parse(ht_pairs *pairs, const char *list, struct ht_error *error);

void ht_pairs_free(ht_pairs *pairs);
