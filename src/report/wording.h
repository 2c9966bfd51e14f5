// The words that several reports share. The caller frees each text, which is not yet printable.
#pragma once

#include "base/units.h"
#include "profile/places.h"
#include "profile/selection.h"

static inline bool ht_parse_value(enum ht_view view, const char *text, int64_t *value, struct ht_error *error) {
    return ht_view_is_time(view) ? ht_parse_duration(text, value, error)
                                 : ht_parse_size(text, (uint64_t *)value, error);
}

// 1 block, or 12,345 blocks.
struct ht_label ht_counted(int64_t count, const char *noun);

// For a column: 63%, or <1%.
struct ht_label ht_share_label(int64_t part, int64_t whole);

// As pprof and speedscope spell it.
static inline const char *ht_view_unit(enum ht_view view) {
    return ht_view_is_time(view) ? "nanoseconds" : "bytes";
}

// Table.load (db.py:40), name (libfoo.so), 0x1234 (libfoo.so) or [truncated].
char *ht_place_label(const struct ht_places *places, const struct ht_place *place);

// SIGKILL, or for a number without a name, signal 40.
char *ht_signal_name(uint32_t number);

// What comes before a duration: "finished in", or "was killed by SIGKILL after".
char *ht_ending_words(const struct ht_process *process, bool is_complete);

// For a table: SIGKILL, exit 0 or running. The caller frees it.
char *ht_short_ending(const struct ht_process *process);

// "2 child processes were killed by SIGKILL", or NULL if none was. The caller frees it.
char *ht_killings_words(const struct ht_capture *capture);
