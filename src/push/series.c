#include "push/series.h"

#include <string.h>

#include "base/clock.h"
#include "base/hash.h"

// A back end still counts a series for some minutes after its last sample.
#define IDLE_NS (1800 * HT_SECOND)

bool ht_push_series_admit(struct ht_push_series *series, uint32_t pid, const char *thread, int64_t now_ns) {
    uint64_t hash = ht_hash_mix(ht_hash_bytes(thread, strlen(thread)) + pid);
    struct ht_push_series_entry *place = NULL;
    for (struct ht_push_series_entry *entry = series->entries; entry < series->entries + HT_PUSH_MAX_SERIES; entry++)
        if (entry->hash == hash || (!place && entry->expiry_ns <= now_ns))
            place = entry;
    if (place)
        *place = (struct ht_push_series_entry){hash, now_ns + IDLE_NS};
    return place;
}
