#include "agent/store/slots.h"

#include "agent/core/pages.h"
#include "agent/core/state.h"
#include "agent/store/ledger_file.h"
#include "base/hash.h"

enum { SLOTS_WITH_OWN_NUMBERS = 64, SLOTS_WITH_OWN_NAMES = 512 };

static struct slot {
    uint64_t name_hash, pattern_hash;
    uint16_t next_free;
    bool is_reused;
} *slots;

static uint16_t slot_count, first_free;

bool ht_slots_start(void) {
    slot_count = 1;
    first_free = 0;
    slots = ht_pages_take(HT_LEDGER_SLOTS * sizeof *slots);
    return slots;
}

// "worker-12" gives "worker-#".
static void pattern_of(const char *name, char pattern[HT_THREAD_NAME_BYTES]) {
    for (bool in_number = false; *name; name++) {
        bool is_digit = *name >= '0' && *name <= '9';
        if (!is_digit)
            *pattern++ = *name;
        else if (!in_number)
            *pattern++ = '#';
        in_number = is_digit;
    }
    *pattern = '\0';
}

static uint64_t hash_name(const char *name) {
    return ht_hash_bytes(name, strlen(name));
}

static void set_name(uint16_t slot, const char *name) {
    if (slots[slot].name_hash == hash_name(name))
        return;
    char pattern[HT_THREAD_NAME_BYTES];
    pattern_of(name, pattern);
    slots[slot].name_hash = hash_name(name);
    slots[slot].pattern_hash = hash_name(pattern);
    struct ht_ledger_slot *entry = &ht_ledger.header->slots[slot];
    memcpy(entry->name, name, strlen(name) + 1);
    ht_add(entry->version, 1);
}

// The link to a free slot that suits the name, or NULL. `shown` becomes the name that the slot should then bear.
static uint16_t *find_free(const char *name, char shown[HT_THREAD_NAME_BYTES]) {
    pattern_of(name, shown);
    uint64_t name_hash = hash_name(name), pattern_hash = hash_name(shown), others_hash = hash_name("[other threads]");
    uint16_t *by_pattern = NULL, *any = NULL;
    for (uint16_t *link = &first_free; *link; link = &slots[*link].next_free) {
        const struct slot *slot = &slots[*link];
        if (slot->name_hash == name_hash) {
            memcpy(shown, name, strlen(name) + 1);
            return link;
        }
        if (!by_pattern && slot->pattern_hash == pattern_hash)
            by_pattern = link;
        if (!any || slot->name_hash == others_hash)
            any = link;
    }
    if (by_pattern && slot_count > SLOTS_WITH_OWN_NUMBERS)
        return by_pattern;
    memcpy(shown, "[other threads]", sizeof "[other threads]");
    return slot_count > SLOTS_WITH_OWN_NAMES ? any : NULL;
}

uint16_t ht_slot_acquire(const char *name) {
    char shown[HT_THREAD_NAME_BYTES];
    uint16_t slot, *link = find_free(name, shown);
    if (link) {
        slot = *link;
        *link = slots[slot].next_free;
        slots[slot].is_reused = true;
    } else if (slot_count < HT_LEDGER_SLOTS) {
        slot = slot_count++;
    } else {
        ht_agent_abandon(HT_NOTE_TOO_MANY_THREADS);
        return 0;
    }
    set_name(slot, link ? shown : name);
    return slot;
}

void ht_slot_release(uint16_t slot) {
    if (!slot)
        return;
    slots[slot].next_free = first_free;
    first_free = slot;
}

bool ht_slot_rename(uint16_t slot, const char *name) {
    char shown[HT_THREAD_NAME_BYTES];
    // If a free slot suits the new name, renaming this one would leave one more slot behind for every thread.
    if (slots[slot].is_reused || find_free(name, shown))
        return slots[slot].name_hash == hash_name(name);
    set_name(slot, name);
    return true;
}
