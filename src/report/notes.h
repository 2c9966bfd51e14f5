// What the reader should know before trusting the figures.
#pragma once

#include "profile/overview.h"

// The vector owns its texts, which are not yet printable.
typedef HT_VECTOR(char *) ht_notes;

#define ht_note(notes, ...) ht_vector_push(notes, ht_format(__VA_ARGS__))

void ht_notes_free(ht_notes *notes);

#define HT_AUTO_NOTES __attribute__((cleanup(ht_notes_free)))

// The notes that hold for every report: that the capture is incomplete.
ht_notes ht_notes_on_capture(const struct ht_capture *capture);

// The capture's notes, and those on a selection's totals.
ht_notes ht_notes_on(const struct ht_capture *capture, const struct ht_overview *overview);

// Adds a note for each caveat about much of a table. The second profile may be zeroed.
void ht_note_caveats(ht_notes *notes, const struct ht_profile *first, const struct ht_profile *second,
                     const struct ht_stacks *stacks);
