#include "agent/loader/registered_code.h"

#include <sys/mman.h>

#include "agent/core/probe.h"
#include "agent/loader/objects.h"
#include "stack/cfi.h"

enum { MOST_TABLES = 1 << 16, RECORD_HEADER_BYTES = 8 };

struct entry {
    const uint8_t *table; // Taken first and given up last.
    uintptr_t start;
    uintptr_t end; // 0 unless the entry is whole.
    size_t table_bytes;
    struct ht_debugger_object object;
};

static struct entry *entries;
static size_t entry_count, free_count;
static bool was_asked; // Since the cached sites were last dropped.

// Both acquires pair with the exchange that sets `entries`.
static bool map_entries(void) {
    if (ht_acquire(entries))
        return true;
    const size_t bytes = MOST_TABLES * sizeof *entries;
    long address = ht_syscall(SYS_mmap, NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    struct entry *none = NULL;
    if (address >= 0 && !ht_compare_exchange(entries, &none, (struct entry *)address))
        ht_syscall(SYS_munmap, address, bytes);
    return ht_acquire(entries);
}

// Acquire, with the addition in take_entry: a count above 0 comes with the array.
static size_t used_entries(void) {
    return ht_min(ht_acquire(entry_count), (size_t)MOST_TABLES);
}

static bool try_to_take(struct entry *entry, const uint8_t *table) {
    const uint8_t *none = NULL;
    return !ht_load(entry->table) && ht_compare_exchange(entry->table, &none, table);
}

static struct entry *take_entry(const uint8_t *table) {
    for (size_t i = ht_load(free_count) ? used_entries() : 0; i--;) {
        if (try_to_take(&entries[i], table)) {
            ht_add(free_count, SIZE_MAX);
            return &entries[i];
        }
    }
    size_t index = __atomic_fetch_add(&entry_count, 1, __ATOMIC_ACQ_REL);
    return index < MOST_TABLES && try_to_take(&entries[index], table) ? &entries[index] : NULL;
}

// A record is its length, how far back its common entry is (0 if it is one), and the rest.
static uint32_t record_field(const uint8_t *record, size_t index) {
    uint32_t field;
    memcpy(&field, record + index * sizeof field, sizeof field);
    return field;
}

static const uint8_t *next_record(const uint8_t *record) {
    return record + sizeof(uint32_t) + record_field(record, 0);
}

static bool is_whole_record(struct ht_probe *probe, const uint8_t *record) {
    return ht_probe_reads(probe, record, sizeof(uint32_t)) && record_field(record, 0) >= RECORD_HEADER_BYTES &&
           record_field(record, 0) < HT_MIB && ht_probe_reads(probe, record, (size_t)(next_record(record) - record));
}

// libgcc reads a table only when an exception needs it, so a program may get away with a bad one.
static struct entry measure(const uint8_t *table) {
    struct entry entry = {table, .start = UINTPTR_MAX};
    struct ht_probe probe = {0};
    for (const uint8_t *record = table; is_whole_record(&probe, record); record = next_record(record)) {
        uint32_t back = record_field(record, 1);
        const uint8_t *common = (const uint8_t *)((uintptr_t)record + sizeof back - back);
        if (back && (!is_whole_record(&probe, common) || record_field(common, 1)))
            break;
        struct ht_cfi_extent function = back ? ht_cfi_extent(record) : (struct ht_cfi_extent){0};
        if (function.start) {
            entry.start = ht_min(entry.start, function.start);
            entry.end = ht_max(entry.end, function.end);
        }
        entry.table_bytes = (size_t)(next_record(record) - table);
        // LLVM's unwinder takes descriptions one at a time.
        if (back && record == table)
            break;
    }
    return entry;
}

static void drop_cached_sites(void) {
    if (ht_load(was_asked) && ht_exchange(was_asked, false))
        ht_cache_drop_all(&ht_objects.sites);
}

void ht_registered_code_add(const uint8_t *table, const struct ht_object *compiler) {
    struct entry found = measure(table), *entry = found.end && map_entries() ? take_entry(table) : NULL;
    if (!entry)
        return;
    __atomic_thread_fence(__ATOMIC_RELEASE); // With the fence in ht_registered_function_at: the old end is gone first.
    ht_store(entry->start, found.start);
    entry->table_bytes = found.table_bytes;
    entry->object = compiler ? ht_debugger_object_of(compiler, found.start) : (struct ht_debugger_object){0};
    // Release, with the acquire in ht_registered_function_at: whoever sees the end sees the whole entry.
    ht_release(entry->end, found.end);
    drop_cached_sites();
}

void ht_registered_code_remove(const uint8_t *table) {
    for (size_t i = used_entries(); i--;) {
        struct entry *entry = &entries[i];
        if (!ht_load(entry->end) || (table && ht_load(entry->table) != table))
            continue;
        ht_store(entry->end, 0);
        // Release, with the exchange in try_to_take: the next owner's stores come after these.
        ht_release(entry->table, NULL);
        ht_add(free_count, 1);
        if (table)
            break;
    }
    drop_cached_sites();
}

static const uint8_t *description_in(const struct entry *entry, uintptr_t address) {
    for (const uint8_t *record = entry->table; record < entry->table + entry->table_bytes;
         record = next_record(record)) {
        struct ht_cfi_extent function = record_field(record, 1) ? ht_cfi_extent(record) : (struct ht_cfi_extent){0};
        if (function.start && address >= function.start && address < function.end)
            return record;
    }
    return NULL;
}

// The search is linear, since callers cache what it finds.
struct ht_registered_function ht_registered_function_at(uintptr_t address) {
    ht_store(was_asked, true);
    for (size_t i = used_entries(); i--;) {
        uintptr_t end = ht_acquire(entries[i].end); // With the release in ht_registered_code_add.
        if (address >= end || address < ht_load(entries[i].start))
            continue;
        struct entry entry = entries[i];
        __atomic_thread_fence(__ATOMIC_ACQUIRE); // With the same release: the copy is made before `end` is read again.
        // An entry that has changed hands meanwhile is not about code that is running.
        const uint8_t *description =
            entry.table && ht_load(entries[i].end) == end ? description_in(&entry, address) : NULL;
        if (description)
            return (struct ht_registered_function){description, entry.object};
    }
    return (struct ht_registered_function){0};
}
