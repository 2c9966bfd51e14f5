#include "recorder/attach/runtime.h"

#include <link.h>
#include <pthread.h>

#include "arch/arch.h"
#include "arch/remote_call.h"
#include "base/proc_text.h"

enum { MOST_OBJECTS = 16384 };

static uintptr_t auxiliary_value(const uint64_t *auxv, size_t words, uint64_t type) {
    for (size_t i = 0; i + 1 < words; i += 2)
        if (auxv[i] == type)
            return auxv[i + 1];
    return 0;
}

static bool defines(const struct ht_loaded_object *object, const char *name) {
    return ht_loaded_symbol(object, name).start;
}

static void classify(struct ht_runtime *runtime, const struct ht_loaded_object *object, bool is_program) {
    if (!runtime->python.hashes && defines(object, "_PyRuntime") && defines(object, "Py_GetVersion"))
        runtime->python = *object;
    if (defines(object, "heaptide_start")) {
        // A later copy defers to the first.
        runtime->agent = runtime->agent.hashes ? runtime->agent : *object;
    } else if (!runtime->libc.hashes && defines(object, "gnu_get_libc_version")) {
        runtime->libc = *object;
    } else if (!runtime->libc.hashes && !runtime->allocator.hashes && defines(object, "malloc")) {
        runtime->has_own_malloc |= is_program;
        runtime->allocator = is_program ? runtime->allocator : *object;
    } else if (defines(object, "__pthread_get_minstack")) {
        runtime->libpthread = *object;
    } else if (defines(object, "dlmopen")) {
        runtime->libdl = *object;
    }
}

// In an object that is never unloaded, and in the same place for every call.
static void offer_stub_place(struct ht_runtime *runtime, const struct ht_loaded_object *object) {
    size_t size = ht_round_up(HT_STUB_BYTES, 16);
    if (!runtime->stub_place && object->spare.end - object->spare.start >= size)
        runtime->stub_place = object->spare.end - size;
}

struct ht_runtime ht_runtime_find(int memory, const uint64_t *auxv, size_t auxv_words) {
    // The loader may have been run as a command.
    uintptr_t base = auxiliary_value(auxv, auxv_words, AT_BASE);
    base = base ? base : auxiliary_value(auxv, auxv_words, AT_PHDR) & -ht_page_size();
    struct ht_runtime runtime = {.loader = ht_loaded_object_at(memory, base, 0)};
    runtime.loader_state = ht_loaded_symbol(&runtime.loader, "_rtld_global");
    struct r_debug list;
    if (!runtime.loader_state.start ||
        !ht_remote_read(memory, ht_loaded_symbol(&runtime.loader, "_r_debug").start, &list, sizeof list))
        return (struct ht_runtime){0};
    runtime.vdso = ht_loaded_object_at(memory, auxiliary_value(auxv, auxv_words, AT_SYSINFO_EHDR), 0).code;
    offer_stub_place(&runtime, &runtime.loader);

    runtime.link_maps = (uintptr_t)list.r_map;
    struct link_map link = {.l_next = list.r_map};
    for (size_t i = 0; i < MOST_OBJECTS && ht_remote_read(memory, (uintptr_t)link.l_next, &link, sizeof link); i++) {
        struct ht_loaded_object object = ht_loaded_object_at(memory, link.l_addr, (uintptr_t)link.l_ld);
        if (!runtime.libc.hashes && object.code.start != runtime.vdso.start)
            offer_stub_place(&runtime, &object);
        if (link.l_addr != base)
            classify(&runtime, &object, i == 0);
    }
    return runtime;
}

// Where the locks are in the loader's state differs between releases, but a held recursive mutex is easy to tell.
bool ht_runtime_is_loading(const struct ht_runtime *runtime) {
    char state[16 * HT_KIB];
    size_t length = ht_min(runtime->loader_state.end - runtime->loader_state.start, sizeof state);
    if (!ht_remote_read(runtime->loader.memory, runtime->loader_state.start, state, length))
        return false;
    pthread_mutex_t mutex;
    for (size_t at = 0; at + sizeof mutex <= length; at += _Alignof(pthread_mutex_t)) {
        memcpy(&mutex, state + at, sizeof mutex);
        if ((mutex.__data.__lock == 1 || mutex.__data.__lock == 2) && mutex.__data.__count &&
            mutex.__data.__owner > 0 && mutex.__data.__nusers == 1 && mutex.__data.__kind == PTHREAD_MUTEX_RECURSIVE)
            return true;
    }
    return false;
}

unsigned ht_newest_glibc_named(const void *bytes, size_t length) {
    static const char prefix[] = "\0GLIBC_2.";
    const char *end = (const char *)bytes + length;
    unsigned newest = 0;
    for (const char *next = bytes; (next = memmem(next, (size_t)(end - next), prefix, sizeof prefix - 1));) {
        next += sizeof prefix - 1;
        char digits[4] = "";
        memcpy(digits, next, ht_min((size_t)(end - next), sizeof digits - 1));
        unsigned minor = (unsigned)ht_scan_number(&(const char *){digits}, 10);
        newest = ht_max(newest, minor);
    }
    return newest;
}

unsigned ht_runtime_newest_glibc(const struct ht_runtime *runtime) {
    struct ht_address_range names = runtime->libc.names;
    size_t length = ht_min(names.end - names.start, HT_MIB);
    ht_auto_free char *text = ht_new(char, length + 1);
    return ht_remote_read(runtime->libc.memory, names.start, text, length) ? ht_newest_glibc_named(text, length) : 0;
}
