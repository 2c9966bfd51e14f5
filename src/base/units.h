// Sizes, durations and counts, read as people type them and shown to three digits.
#pragma once

#include "base/error.h"

// `4096`, `64k`, `64 KiB`, `1.5GB`: all in 1024s, as Docker counts.
bool ht_parse_size(const char *text, uint64_t *bytes, struct ht_error *error);

// `10ms`, `12s`, `1min`, `1.5h`. A bare number is seconds.
bool ht_parse_duration(const char *text, int64_t *ns, struct ht_error *error);

// Decimal digits alone.
bool ht_parse_whole_number(const char *text, uint64_t *number, struct ht_error *error);

// Returned by value, so that `ht_size_label(bytes).text` can be an argument of printf.
struct ht_label {
    char text[32];
};

struct ht_label ht_size_label(int64_t bytes);   // 512 B, 1.92 GiB, 402 MiB
struct ht_label ht_duration_label(int64_t ns);  // 340 ms, 8.20 s, 12.5 min
struct ht_label ht_count_label(int64_t count);  // 7, 12,345, 3.10 million
struct ht_label ht_percent_label(double share); // <0.1%, 0.4%, 63%

// Without decimals that are zero: 2 GiB, 1.5 s.
struct ht_label ht_round_label(struct ht_label label);
