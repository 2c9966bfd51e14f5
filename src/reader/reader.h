// What the Python package calls in libheaptide-reader.so. The two ship together, so this is not a stable interface;
// python/heaptide/_reader.py mirrors it. Nothing here prints or exits, unless memory runs out.
//
// Threads: any number may query one capture at once.
#pragma once

#include "heaptide.h"
#include "profile/series.h"

// The commands' select options.
struct heaptide_reader_query {
    const char *view; // NULL for the capture's default.
    const char *by, *frames;
    const char *thread;            // NULL for every thread.
    int64_t at_ns, from_ns, to_ns; // Negative if not given.
    uint32_t pid;                  // 0 for every process.
    uint32_t top_rows;
    const char **mine, **not_mine, **tags; // Each is NULL, or ends with NULL.
};

HEAPTIDE_API const char *heaptide_reader_version(void);

// NULL on failure.
HEAPTIDE_API struct ht_capture *heaptide_reader_open(const char *path, struct ht_error *error);
HEAPTIDE_API void heaptide_reader_close(struct ht_capture *capture);

HEAPTIDE_API bool heaptide_reader_check(const struct ht_capture *capture, const struct heaptide_reader_query *query,
                                        struct ht_error *error);

// The text of `summary --json` and of `export --format json`, or NULL.
HEAPTIDE_API char *heaptide_reader_summary(const struct ht_capture *capture, const struct heaptide_reader_query *query,
                                           struct ht_error *error);
HEAPTIDE_API char *heaptide_reader_stacks(const struct ht_capture *capture, const struct heaptide_reader_query *query,
                                          struct ht_error *error);

// The text of `objects --json`, or with `columns` that of `objects`; or NULL. `by` is holder or type. Subtracts the
// snapshot of `old` unless that is NULL.
HEAPTIDE_API char *heaptide_reader_objects(const struct ht_capture *capture, const struct heaptide_reader_query *query,
                                           const struct ht_capture *old, const struct heaptide_reader_query *old_query,
                                           size_t columns, struct ht_error *error);

// NULL on failure.
HEAPTIDE_API struct ht_usage *heaptide_reader_timeline(const struct ht_capture *capture,
                                                       const struct heaptide_reader_query *query, size_t *count,
                                                       struct ht_error *error);

// For the results of the four above.
HEAPTIDE_API void heaptide_reader_free(void *result);

// Fails, saying how to get one, if the capture has no event log.
HEAPTIDE_API bool heaptide_reader_has_events(const struct ht_capture *capture, struct ht_error *error);

// Writes what `export --format events` does to `fd`, which stays the caller's. It stops early if a write fails.
HEAPTIDE_API bool heaptide_reader_events(const struct ht_capture *capture, const struct heaptide_reader_query *query,
                                         int fd, struct ht_error *error);

HEAPTIDE_API bool heaptide_reader_parse_size(const char *text, uint64_t *bytes, struct ht_error *error);
HEAPTIDE_API void heaptide_reader_format_size(int64_t bytes, char *text, size_t capacity);
