// One side of a comparison as a small text file, to be committed and reviewed. docs/formats.md has the format.
#pragma once

#include <stdio.h>

#include "base/lines.h"
#include "profile/diff/side.h"

// A select option that it was made with, named without the dashes.
struct ht_baseline_option {
    const char *name, *value;
    size_t line; // In the file, if it was read.
};

typedef HT_VECTOR(struct ht_baseline_option) ht_baseline_options;

// Respells a side's texts as a baseline has them, so that it can be saved or be compared with one.
void ht_spell_for_baseline(struct ht_side *side);

// The side has been respelled. The options are those beside its view and its grouping.
void ht_write_baseline(FILE *out, const struct ht_side *side, const ht_baseline_options *options);

// The side and the options borrow from the lines, and the caller frees them even after a failure. An error names the
// line.
bool ht_read_baseline(struct ht_lines *lines, struct ht_side *side, ht_baseline_options *options,
                      struct ht_error *error);

// Masks the secrets in a baseline that was read, as they are masked in captures, so that its rows still match theirs.
void ht_redact_baseline(struct ht_side *side, bool keeps_source);
