// What the reader should know before trusting the figures.
#pragma once

#include "profile/overview.h"

enum ht_note_kind {
    HT_NOTE_OTHER,
    HT_NOTE_INCOMPLETE, // The capture stops before the run does.
    HT_NOTE_SAMPLING,   // The samples are too few to tell the owners.
    HT_NOTE_UNTOUCHED,  // Heap or mapped files took no memory.
    HT_NOTE_NOT_HEAP,   // Much that was resident is not live heap.
    HT_NOTE_CAVEAT,     // Much of a table may be under the wrong lines.
    HT_NOTE_LEFT_EARLY, // The largest process is no part of the end.
    HT_NOTE_SAVING,     // A large row hides another peak.
    HT_NOTE_WARNING,    // One of the capture's, where a report has no other place for it.
};

struct ht_note {
    enum ht_note_kind kind;
    char *text; // Owned by the vector, and not yet printable.
};

typedef HT_VECTOR(struct ht_note) ht_notes;

#define ht_note_of(notes, kind, ...) ht_vector_push(notes, (struct ht_note){kind, ht_format(__VA_ARGS__)})
#define ht_note(notes, ...) ht_note_of(notes, HT_NOTE_OTHER, __VA_ARGS__)

bool ht_notes_have(const ht_notes *notes, enum ht_note_kind kind);
void ht_notes_free(ht_notes *notes);

#define HT_AUTO_NOTES __attribute__((cleanup(ht_notes_free)))

// The notes that hold for every report: that the capture is incomplete.
ht_notes ht_notes_on_capture(const struct ht_capture *capture);

// The capture's notes, and those on a selection's totals.
ht_notes ht_notes_on(const struct ht_capture *capture, const struct ht_overview *overview);

// Adds a note if the end leaves out the largest process.
void ht_note_early_leaver(ht_notes *notes, const struct ht_capture *capture);

// Adds a note for each caveat about much of a table. The second profile may be zeroed.
void ht_note_caveats(ht_notes *notes, const struct ht_profile *first, const struct ht_profile *second,
                     const struct ht_stacks *stacks);
