// Writes OTLP's dictionary, an entry at a time and each once. The functions return the entry's index.
#pragma once

#include "profile/stacks.h"

struct ht_otlp_tables {
    ht_buffer *out;
    struct ht_stacks stacks;
    struct ht_dictionary strings;
    struct ht_map functions, attributes, stack_ids;
    uint32_t *place_locations, location_count;
    ht_buffer stack_runs;         // The packed locations of each stack in turn.
    HT_VECTOR(size_t) stack_ends; // In `stack_runs`.
    ht_ids places;
};

// Writes the empty entry with which each table begins. The capture must outlive the tables.
void ht_otlp_tables_init(struct ht_otlp_tables *tables, const struct ht_capture *capture, ht_buffer *out);
void ht_otlp_tables_deinit(struct ht_otlp_tables *tables);

uint32_t ht_otlp_string(struct ht_otlp_tables *tables, const char *text);

// 0 for an empty text. A key has texts or numbers, and not both.
uint32_t ht_otlp_text_attribute(struct ht_otlp_tables *tables, const char *key, const char *text);
uint32_t ht_otlp_number_attribute(struct ht_otlp_tables *tables, const char *key, uint32_t number);

// With the frames that reports show by default, and no more than `max_depth` of them.
uint32_t ht_otlp_stack(struct ht_otlp_tables *tables, uint32_t node, size_t max_depth);

// pprof repeats a stack in each of its samples, and numbers its functions and locations. These bound what a sample with
// the last stack from ht_otlp_stack takes there, and what all else that has been written does.
size_t ht_otlp_sample_bytes_as_pprof(const struct ht_otlp_tables *tables);
size_t ht_otlp_tables_bytes_as_pprof(const struct ht_otlp_tables *tables);

// A stack of these words alone.
uint32_t ht_otlp_marker_stack(struct ht_otlp_tables *tables, const char *words);
