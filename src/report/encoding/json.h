// Writes one JSON object: a key or a row to a line. Each function takes the value's key, which in an array is NULL.
#pragma once

#include <stdio.h>

#include "base/compiler.h"

struct ht_json {
    FILE *out;
    unsigned depth;
    bool needs_comma;
};

// `bracket` is the one to write. The last close ends the line.
void ht_json_open(struct ht_json *json, const char *key, char bracket);
void ht_json_close(struct ht_json *json, char bracket);

void ht_json_integer(struct ht_json *json, const char *key, int64_t value);
void ht_json_seconds(struct ht_json *json, const char *key, int64_t ns);
void ht_json_boolean(struct ht_json *json, const char *key, bool value);
void ht_json_string(struct ht_json *json, const char *key, const char *text);
void ht_json_null(struct ht_json *json, const char *key);

// Whole arrays.
void ht_json_integers(struct ht_json *json, const char *key, const int64_t *values, size_t count);
void ht_json_strings(struct ht_json *json, const char *key, const char *const *texts, size_t count);

// An array whose numbers are spelled out already, with their commas.
void ht_json_numbers(struct ht_json *json, const char *key, const char *numbers, size_t length);

// Null is written for a value that is not known, and for an empty text.
void ht_json_integer_if(struct ht_json *json, const char *key, bool is_known, int64_t value);
void ht_json_string_if_any(struct ht_json *json, const char *key, const char *text);
