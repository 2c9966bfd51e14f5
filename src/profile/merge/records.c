// Copies the sources' tables, with the ids that their shapes declare translated.
#include <stdarg.h>
#include <stdio.h>

#include "profile/merge/merger.h"

uint32_t ht_merge_string(struct ht_merger *merger, const char *text) {
    uint32_t id = ht_dictionary_add(&merger->strings, text);
    return id < merger->merged->strings.count ? id : ht_capture_add_string(merger->merged, text, SIZE_MAX);
}

void ht_merge_warn(struct ht_merger *merger, const char *format, ...) {
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    ht_vector_push(&merger->merged->warnings, (struct ht_warning){ht_merge_string(merger, text)});
}

static uint32_t copy_record(struct ht_merger *merger, const struct ht_merge_source *source, enum ht_table table,
                            size_t source_id) {
    const struct ht_table_shape *shape = &ht_tables[table];
    struct ht_any_vector *records = ht_table_records(merger->merged, table);
    uint32_t id = (uint32_t)records->count;
    ht_any_vector_resize(records, records->count + 1, shape->record_size);
    char *record = ht_table_record(merger->merged, table, id);
    memcpy(record, ht_table_record(&source->capture, table, source_id), shape->record_size);
    for (const struct ht_field *field = shape->fields; field->size; field++) {
        uint32_t *link = (uint32_t *)(record + field->offset);
        if (field->check == HT_CHECK_ID)
            *link = source->ids[field->bound][*link];
    }
    if (table >= HT_COUNT(merger->known))
        return id;
    uint32_t *equal = ht_map_insert_record(&merger->known[table], ht_table_record(merger->merged, table, 1),
                                           shape->record_size, record, shape->record_size);
    if (*equal)
        records->count--;
    return *equal ? *equal : (*equal = id);
}

static void copy_table(struct ht_merger *merger, struct ht_merge_source *source, enum ht_table table) {
    size_t count = ht_table_records(&source->capture, table)->count;
    uint32_t *ids = source->ids[table] = ht_new(uint32_t, count);
    for (uint32_t id = 1; id < count; id++)
        ids[id] = table == HT_TABLE_STRINGS ? ht_merge_string(merger, ht_capture_string(&source->capture, id))
                                            : copy_record(merger, source, table, id);
}

static int by_reading_time(const void *a, const void *b) {
    const struct ht_reading *first = a, *second = b;
    return ht_order(first->usage.time_ns, second->usage.time_ns) ?: ht_order(first->image, second->image);
}

static int by_step_time(const void *a, const void *b) {
    const struct ht_step *first = a, *second = b;
    return ht_order(first->time_ns, second->time_ns) ?: ht_order(first->series, second->series) ?: ht_order(first->row, second->row);
}

static int by_rss_scan_time(const void *a, const void *b) {
    const struct ht_rss_scan *first = a, *second = b;
    return ht_order(first->time_ns, second->time_ns) ?: ht_order(first->image, second->image);
}

static void sort_table(struct ht_capture *merged, enum ht_table table, int compare(const void *, const void *)) {
    qsort(ht_table_record(merged, table, 1), ht_table_records(merged, table)->count - 1, ht_tables[table].record_size,
          compare);
}

void ht_merge_records(struct ht_merger *merger) {
    ht_vector_each (source, &merger->sources)
        for (enum ht_table table = 0; table < HT_TABLE_COUNT; table++)
            if (table != HT_TABLE_RUNS && table != HT_TABLE_WARNINGS && table != HT_TABLE_TICKS)
                copy_table(merger, source, table);
    sort_table(merger->merged, HT_TABLE_READINGS, by_reading_time);
    sort_table(merger->merged, HT_TABLE_STEPS, by_step_time);
    sort_table(merger->merged, HT_TABLE_RSS_SCANS, by_rss_scan_time);
}

// Every report, and --pid, knows a process by its pid. In containers all have the same.

// Linux's pids are below this, so the true one is still to be read in the last digits.
enum { STRIDE = 10000000, FIRST_SPARE_PID = 2000000000 };

struct numbering {
    struct ht_map owners; // For each pid, a process that has it.
    uint32_t next_spare;
    size_t renumbered;
    uint32_t example_from, example_to;
};

static uint32_t free_pid(struct numbering *numbering, uint32_t wanted) {
    uint32_t pid = wanted;
    while (pid < FIRST_SPARE_PID && ht_map_get(&numbering->owners, pid))
        pid += STRIDE;
    while (ht_map_get(&numbering->owners, pid))
        pid = numbering->next_spare++;
    if (pid != wanted && !numbering->renumbered++) {
        numbering->example_from = wanted;
        numbering->example_to = pid;
    }
    return pid;
}

// Marks in `has_parent` the processes whose parents are in the same source.
static void renumber(struct numbering *numbering, struct ht_capture *merged, const struct ht_merge_source *source,
                     bool *has_parent) {
    ht_auto_map struct ht_map new_pids = {0};
    const uint32_t *ids = source->ids[HT_TABLE_PROCESSES];
    for (size_t i = 1; i < source->capture.processes.count; i++) {
        struct ht_process *process = &merged->processes.items[ids[i]];
        if (!process->pid)
            continue;
        uint32_t *pid = ht_map_insert(&new_pids, process->pid);
        process->pid = *pid = *pid ? *pid : free_pid(numbering, process->pid);
        *ht_map_insert(&numbering->owners, process->pid) = ids[i];
    }
    for (size_t i = 1; i < source->capture.processes.count; i++) {
        struct ht_process *process = &merged->processes.items[ids[i]];
        uint32_t parent_pid = ht_map_get(&new_pids, process->parent_pid);
        has_parent[ids[i]] = parent_pid;
        process->parent_pid = parent_pid ? parent_pid : process->parent_pid;
    }
}

void ht_merge_pids(struct ht_merger *merger) {
    struct ht_capture *merged = merger->merged;
    struct numbering numbering = {.next_spare = FIRST_SPARE_PID};
    ht_auto_free bool *has_parent = ht_new(bool, merged->processes.count);
    ht_vector_each (source, &merger->sources)
        renumber(&numbering, merged, source, has_parent);
    // A parent that was not recorded must not be taken for its namesake on another host.
    for (size_t id = 1; id < merged->processes.count; id++) {
        struct ht_process *process = &merged->processes.items[id];
        uint32_t namesake = has_parent[id] ? 0 : ht_map_get(&numbering.owners, process->parent_pid);
        if (namesake && merged->processes.items[namesake].host != process->host)
            process->parent_pid = 0;
    }
    if (numbering.renumbered)
        ht_merge_warn(merger, "the merged captures had pids in common, so %zu got new numbers: a second %u is %u",
                      numbering.renumbered, numbering.example_from, numbering.example_to);
    ht_map_free(&numbering.owners);
}
