// The record options, checked and with their defaults.
#pragma once

#include "cli/arguments.h"
#include "recorder/session.h"

enum { HT_DEFAULT_CPU_RATE = 100 };

// Leaves the output's `name` to the caller.
bool ht_read_record_options(const struct ht_arguments *arguments, struct ht_record_options *options,
                            struct ht_error *error);

// With only the output and the switches as given.
struct ht_record_options ht_default_record_options(const struct ht_arguments *arguments);
