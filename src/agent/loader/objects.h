// Finds the loaded object that holds an address, and what names it. All of it may be called in a signal handler.
#pragma once

#include "agent/core/cache.h"
#include "agent/loader/loader.h"

// A copy of the agent that is built into a program shares its module with the user's own code.
#ifdef HT_WITHOUT_HOOKS
#define HT_IS_OWN_LIBRARY false
#else
#define HT_IS_OWN_LIBRARY true
#endif

struct ht_objects {
    struct ht_cache sites; // What stacks/modules.h knows of addresses in code. Dropped whenever code may have gone.
    uint32_t closing;      // The number of threads inside dlclose.
};

extern HT_HIDDEN struct ht_objects ht_objects;

void ht_objects_start(void);

// Empty if the loader was run as a command.
const char *ht_program_path(void);

// Before glibc 2.35 the loader's list is searched, which cannot be done during a dlclose. The caller of the next two
// holds the lock or a time sample, and our dlclose waits for both before it lets the list lose an object.
bool ht_objects_can_be_found(void);
bool ht_object_at(uintptr_t address, struct ht_object *object);
bool ht_link_is_at(const struct link_map *map, uintptr_t address);

// The contents of a note, or NULL if the object has none such.
const void *ht_object_note(const struct ht_object *object, const char owner[4], uint32_t type, size_t *length);

static inline const void *ht_object_build_id(const struct ht_object *object, size_t *length) {
    return ht_object_note(object, "GNU", NT_GNU_BUILD_ID, length);
}

// The object's PT_GNU_EH_FRAME segment, or NULL.
const uint8_t *ht_object_unwind_tables(const struct ht_object *object);

// The result may lie in `room`, which should hold two paths.
const char *ht_object_path(const struct ht_object *object, char *room, size_t capacity);

// glibc unloads its character set converters unseen, so nothing about them may be cached.
bool ht_object_is_transient(const struct ht_object *object);

// Whether the object's frames are left out of stacks.
static inline bool ht_object_is_own(const struct ht_object *object) {
    return HT_IS_OWN_LIBRARY && object->map->l_ld == _DYNAMIC;
}
