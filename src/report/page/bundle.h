// The page's data: named runs of bytes, most of them signed LEB128 numbers. web/src/bundle.js reads it.
#pragma once

#include "base/bytes.h"
#include "profile/notes.h"
#include "report/encoding/json.h"

struct ht_bundle_run {
    char *name;
    ht_buffer bytes;
    int64_t last; // Of the numbers that were put as steps.
};

// A zeroed one is empty.
typedef HT_VECTOR(struct ht_bundle_run *) ht_bundle;

// The run is valid until it is cut off.
HT_PRINTF(2) struct ht_bundle_run *ht_bundle_add(ht_bundle *bundle, const char *name_format, ...);

// Removes all but the first `count` runs.
void ht_bundle_cut(ht_bundle *bundle, size_t count);
void ht_bundle_free(ht_bundle *bundle);

// In gzip's format. The caller frees it.
ht_buffer ht_bundle_pack(const ht_bundle *bundle);

static inline void ht_bundle_put(struct ht_bundle_run *run, int64_t number) {
    ht_put_signed(&run->bytes, number);
}

// Stores the number minus the one before, which is shorter where they rise steadily.
static inline void ht_bundle_put_step(struct ht_bundle_run *run, int64_t number) {
    ht_put_signed(&run->bytes, (int64_t)((uint64_t)number - (uint64_t)run->last));
    run->last = number;
}

// A printable copy of about `most_bytes` at most, for the caller to free.
char *ht_page_text(const char *text, size_t most_bytes);

enum { HT_PAGE_NAME_BYTES = 400, HT_PAGE_REMARK_BYTES = 2000 };

// Write such copies. A text of NULL is left out.
void ht_page_json_text(struct ht_json *json, const char *key, const char *text, size_t most_bytes);
void ht_page_json_notes(struct ht_json *json, const char *key, const ht_notes *notes);
