#include "report/json.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"

// Anything deeper stays on one line.
enum { DEEPEST_LINE = 2 };

static void new_line(const struct ht_json *json) {
    fprintf(json->out, "\n%*s", 2 * (int)json->depth, "");
}

static void start_value(struct ht_json *json, const char *key) {
    if (json->needs_comma)
        fputs(json->depth > DEEPEST_LINE ? ", " : ",", json->out);
    if (json->depth && json->depth <= DEEPEST_LINE)
        new_line(json);
    if (key)
        fprintf(json->out, "\"%s\": ", key);
    json->needs_comma = true;
}

static void write_word(struct ht_json *json, const char *key, const char *word) {
    start_value(json, key);
    fputs(word, json->out);
}

void ht_json_open(struct ht_json *json, const char *key, char bracket) {
    start_value(json, key);
    fputc(bracket, json->out);
    json->depth++;
    json->needs_comma = false;
}

void ht_json_close(struct ht_json *json, char bracket) {
    json->depth--;
    if (json->needs_comma && json->depth < DEEPEST_LINE)
        new_line(json);
    fputc(bracket, json->out);
    json->needs_comma = true;
    if (!json->depth)
        new_line(json);
}

void ht_json_integer(struct ht_json *json, const char *key, int64_t value) {
    start_value(json, key);
    fprintf(json->out, "%" PRId64, value);
}

void ht_json_seconds(struct ht_json *json, const char *key, int64_t ns) {
    start_value(json, key);
    fprintf(json->out, "%.9f", ht_seconds(ns));
}

void ht_json_boolean(struct ht_json *json, const char *key, bool value) {
    write_word(json, key, value ? "true" : "false");
}

void ht_json_string(struct ht_json *json, const char *key, const char *text) {
    start_value(json, key);
    ht_text_write_json(json->out, text);
}

void ht_json_integer_if(struct ht_json *json, const char *key, bool is_known, int64_t value) {
    if (is_known)
        ht_json_integer(json, key, value);
    else
        write_word(json, key, "null");
}

void ht_json_string_if_any(struct ht_json *json, const char *key, const char *text) {
    if (*text)
        ht_json_string(json, key, text);
    else
        write_word(json, key, "null");
}
