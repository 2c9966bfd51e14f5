// Finds the run's processes that have no ledger, so that the user is told of what the figures leave out.
// They are found by looking at each tick, so one that lives for less than two ticks goes unnoticed.
#pragma once

#include "recorder/catalog.h"
#include "recorder/stray_causes.h"

struct ht_strays {
    struct ht_catalog *catalog;
    struct ht_stray_context context;
    int newest_pid; // 0 not to look for new processes.
    HT_VECTOR(struct ht_suspect) suspects;
    uint64_t warned_count;
};

// A process of the run that has no ledger at the moment. It may be about to send one.
void ht_strays_suspect(struct ht_strays *strays, int pid);

// For when its ledger has come.
void ht_strays_clear(struct ht_strays *strays, int pid);

// `has_ledger` says whether a process is being recorded.
void ht_strays_look(struct ht_strays *strays, bool has_ledger(const void *context, int pid), const void *context);

void ht_strays_warn(struct ht_strays *strays, int pid, uint32_t command, int64_t resident_bytes, const char *cause);

// Warns of those that remain, and frees the list.
void ht_strays_finish(struct ht_strays *strays);
