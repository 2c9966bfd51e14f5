// A row of a table for programs, which may be written as JSON or as CSV.
#pragma once

#include "report/encoding/json.h"

enum { HT_MOST_FIELDS = 16 };

enum ht_value_kind { HT_VALUE_UNKNOWN, HT_VALUE_TEXT, HT_VALUE_INTEGER, HT_VALUE_SECONDS };

struct ht_fields {
    struct ht_keyed_value {
        const char *key;
        enum ht_value_kind kind;
        int64_t number; // Seconds are given in nanoseconds.
        const char *text;
        bool owns_text;
    } items[HT_MOST_FIELDS];
    size_t count;
};

static inline void ht_field_number(struct ht_fields *fields, const char *key, enum ht_value_kind kind, int64_t number) {
    fields->items[fields->count++] = (struct ht_keyed_value){key, kind, number};
}

// Borrows the text. NULL is unknown.
static inline void ht_field_text(struct ht_fields *fields, const char *key, const char *text) {
    fields->items[fields->count++] =
        (struct ht_keyed_value){key, text ? HT_VALUE_TEXT : HT_VALUE_UNKNOWN, .text = text};
}

// Owns the text, which ht_fields_clear frees.
static inline void ht_field_take(struct ht_fields *fields, const char *key, const char *text) {
    ht_field_text(fields, key, text);
    fields->items[fields->count - 1].owns_text = true;
}

void ht_fields_clear(struct ht_fields *fields);

// Into the object that is open.
void ht_fields_write_json(struct ht_json *json, const struct ht_fields *fields);

void ht_fields_write_csv_keys(FILE *out, const struct ht_fields *fields);

// Text is made printable, so that a row is one line, and is kept from being taken for a formula.
void ht_fields_write_csv(FILE *out, const struct ht_fields *fields);
