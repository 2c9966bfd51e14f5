#include "agent/stacks/python.h"

#include "agent/core/lock.h"
#include "agent/core/pages.h"
#include "agent/stacks/python_cells.h"
#include "agent/store/stack_table.h"
#include "ledger/frames.h"

const uintptr_t ht_python_never_changes = 0, ht_python_has_come = 1;
HT_HOT struct ht_python ht_python = {.watched = &ht_python_never_changes};
uint32_t ht_python_deaths[4096];

// Under the lock.
static char *text;
static struct reading {
    uintptr_t code;
    uint64_t generation;
    struct ht_python_bookmark bookmark;
    uint32_t name, file; // Texts; 0 until a frame of the code has had a place.
} readings[251];

void ht_python_consider(const struct link_map *map) {
    const struct link_map *none = NULL;
    // Acquire, with the release in ht_interpreter_find.
    if (!ht_acquire(ht_python.was_looked_for) || ht_load(ht_python.map) || !ht_symbol_in(map, "_PyRuntime") ||
        !ht_compare_exchange(ht_python.map, &none, map))
        return;
    ht_python.came_late = true;
    ht_release(ht_python.watched, &ht_python_has_come); // With the acquire in ht_upcall_interpreter_changed.
}

bool ht_python_frames_start(void) {
    unsigned set_bits = ht_settings.level != HT_LEVEL_SAMPLE ? 12 : 10;
    ht_cache_init(&ht_python.frames, ht_pages_take(HT_CACHE_BYTES(set_bits)), set_bits);
    memset(readings, 0, sizeof readings);
    text = ht_pages_take(HT_LEDGER_TEXT_BYTES);
    return ht_python.frames.entries && text;
}

static uint32_t intern_string(const struct ht_python_layout *layout, const void *string) {
    return ht_text_intern(text, ht_python_string(layout, string, text, HT_LEDGER_TEXT_BYTES));
}

HT_NOINLINE uint32_t ht_python_frame_learn(const struct ht_python_layout *layout, uint64_t generation,
                                           const void *frame) {
    if (!ht_lock())
        return 0;
    uintptr_t code = ht_python_field(uintptr_t, frame, layout->frame_code);
    struct reading *reading = &readings[code / 16 % HT_COUNT(readings)];
    if (reading->code != code || reading->generation != generation)
        *reading = (struct reading){code, generation};
    struct ht_python_location location;
    uint32_t id = 0;
    if (ht_python_location(layout, frame, &reading->bookmark, &location)) {
        reading->name = reading->name ? reading->name : intern_string(layout, location.name);
        reading->file = reading->file ? reading->file : intern_string(layout, location.file);
        id = ht_frame_intern((struct ht_ledger_frame){ht_python_frame_kind(location.is_coroutine), reading->name,
                                                      reading->file, location.line});
    }
    ht_cache_put(&ht_python.frames, generation, ht_python_key(frame, layout->frame_code, layout->frame_position), id);
    ht_unlock();
    if (id)
        ht_python_cells_note_file(layout, location.file);
    ht_upcall_hook_python_modules(NULL);
    return id;
}

bool ht_python_is_attached(void) {
    const void *state = ht_python.thread_state();
    return state && state == ht_python.current_state() && ht_python.current_state != ht_python.thread_state;
}

const struct ht_python_layout *ht_python_identify(const struct link_map *map, const void *runtime,
                                                  const void *code_type) {
    const char *(*get_version)(void) = ht_address_in(map, "Py_GetVersion");
    const char *version = get_version ? get_version() : "";
    if (strncmp(version, "3.", 2) != 0 || !code_type)
        return NULL;
    version += 2;
    unsigned minor = (unsigned)ht_scan_number(&version, 10);
    bool free_threaded = minor >= 13 && ht_python_field(uint64_t, runtime, HT_PYTHON_RUNTIME_FREE_THREADED);
    const struct ht_python_layout *layout = ht_python_layout(minor, free_threaded);
    bool fits = layout && ht_python_field(size_t, code_type, layout->object_header + HT_PYTHON_TYPE_BASICSIZE) ==
                              layout->code_size;
    return fits ? layout : NULL;
}
