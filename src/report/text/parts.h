// What the summary has in common with the other reports for people.
#pragma once

#include "profile/notes.h"
#include "profile/query.h"
#include "report/text/screen.h"
#include "report/wording.h"

// What was run and how it ended, and then any thread or window that is selected.
void ht_show_title(struct ht_screen *screen, const struct ht_query *query);

// 1.92 GiB ±0.4%. The caller frees it.
char *ht_size_with_error(const struct ht_screen *screen, struct ht_amount amount);

// A paragraph that starts with a word such as "note".
void ht_show_remark(struct ht_screen *screen, const char *kind, const char *text);

// The capture's warnings and then these notes, after an empty line if there are any.
void ht_show_remarks(struct ht_screen *screen, const struct ht_capture *capture, const ht_notes *notes);

#define HT_STACK_INDENT (2 * HT_MARGIN)

// One line of a stack: the place, and its source if there is room.
void ht_show_frame(struct ht_screen *screen, const struct ht_places *places, uint32_t id, enum ht_tone tone);
