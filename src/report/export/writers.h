// The writer of each format. Like every report, it leaves the caller to notice that the stream has failed.
#pragma once

#include <stdio.h>

#include "profile/query.h"

void ht_write_collapsed(FILE *out, const struct ht_query *query);
void ht_write_csv(FILE *out, const struct ht_query *query);
void ht_write_massif(FILE *out, const struct ht_query *query);
void ht_write_pprof(FILE *out, const struct ht_query *query);
void ht_write_speedscope(FILE *out, const struct ht_query *query);
void ht_write_stacks_json(FILE *out, const struct ht_query *query);
void ht_write_timeline(FILE *out, const struct ht_query *query);

// A view that is not of time gives a file without samples.
void ht_write_vmprof(FILE *out, const struct ht_query *query);

// Fails if the log is damaged, having written the events before the damage.
bool ht_write_events(FILE *out, const struct ht_query *query, struct ht_error *error);
