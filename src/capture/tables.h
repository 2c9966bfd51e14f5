// Describes the fields of each table once, for the writer and the reader alike.
// The numbers of the tables and the order of their fields are part of the file format: only ever add at the end.
#pragma once

#include "capture/capture.h"

enum ht_table {
    HT_TABLE_STRINGS,
    HT_TABLE_SYMBOLS,
    HT_TABLE_FRAMES,
    HT_TABLE_NODES,
    HT_TABLE_THREADS,
    HT_TABLE_PROCESSES,
    HT_TABLE_IMAGES,
    HT_TABLE_ROWS,
    HT_TABLE_WARNINGS,
    HT_TABLE_RUNS,
    HT_TABLE_TICKS,
    HT_TABLE_READINGS,
    HT_TABLE_STEPS,
    HT_TABLE_RSS_SCANS,
    HT_TABLE_SIZE_BINS,
    HT_TABLE_LIFE_CURVES,
    HT_TABLE_SNAPSHOTS,
    HT_TABLE_HOLDERS,
    HT_TABLE_HOLDER_TYPES,
    HT_TABLE_HOLDER_STACKS,
    HT_TABLE_COUNT
};

// Such a table is in order of time, and nothing refers to its records.
static inline bool ht_table_is_of_timeline(enum ht_table table) {
    return table >= HT_TABLE_TICKS && table <= HT_TABLE_RSS_SCANS;
}

enum ht_field_coding {
    HT_FIELD_PLAIN,
    HT_FIELD_STEP,   // Stored minus the same field of the section's previous record.
    HT_FIELD_BESIDE, // Stored minus the field two places earlier in the same record.
};

enum ht_field_check {
    HT_CHECK_NONE,
    HT_CHECK_ID,    // Names a record of the table `bound`. In the record's own table, an earlier one.
    HT_CHECK_BELOW, // Less than `bound`.
};

struct ht_field {
    uint8_t offset, size;
    uint8_t coding, check, bound;
};

enum { HT_MAX_FIELDS = 32 };

struct ht_table_shape {
    const char *name;
    size_t offset; // Of the vector in struct ht_capture.
    size_t record_size;
    bool has_bytes;                            // Each record ends with a run of bytes, and cannot be replaced.
    struct ht_field fields[HT_MAX_FIELDS + 1]; // Ended by one of size 0.
};

extern const struct ht_table_shape ht_tables[HT_TABLE_COUNT];

static inline struct ht_any_vector *ht_table_records(const struct ht_capture *capture, enum ht_table table) {
    return (struct ht_any_vector *)((const char *)capture + ht_tables[table].offset);
}

static inline void *ht_table_record(const struct ht_capture *capture, enum ht_table table, size_t id) {
    return (char *)ht_table_records(capture, table)->items + id * ht_tables[table].record_size;
}

static inline size_t ht_table_field_count(enum ht_table table) {
    size_t count = 0;
    while (ht_tables[table].fields[count].size)
        count++;
    return count;
}

// `values` holds this record's values before `index`, and the previous record's from there on.
static inline int64_t ht_field_base(const struct ht_field *field, const int64_t *values, size_t index) {
    if (field->coding == HT_FIELD_PLAIN)
        return 0;
    return values[field->coding == HT_FIELD_STEP ? index : index - 2];
}
