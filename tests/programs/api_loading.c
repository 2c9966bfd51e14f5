// The library, opened by a running program. The test puts api_plugin.c in the current folder as early.so and late.so,
// and in their RUNPATH as nested.so.
#include <link.h>

#define LOADS_API_ITSELF
#include "api_calls.h"

#define FUNCTION(library, name) ((__typeof__(&(name)))dlsym(library, #name))

void plugin_allocate(size_t size);
void *plugin_open(const char *name);
void *plugin_find_next(const char *name);

static void *open_plugin(const char *path) {
    void *plugin = dlopen(path, RTLD_LAZY);
    CHECK(plugin);
    return plugin;
}

static void check_counted(void *plugin) {
    __typeof__(&plugin_allocate) allocate = FUNCTION(plugin, plugin_allocate);
    // A second call finds the table as lazy binding has left it.
    for (int call = 0; call < 2; call++) {
        struct heaptide_stats before = stats();
        allocate(1000);
        HOLDS(stats(), live, before.live_bytes + 2000, before.live_count + 2);
        HOLDS(stats(), total, before.total_bytes + 3000, before.total_count + 3);
    }
}

STEP void libraries_loaded_earlier_and_later_are_counted_in_every_recording(void) {
    void *early = open_plugin("./early.so");
    api = load_api("libheaptide.so");
    for (int recording = 0; recording < 3; recording++) {
        START();
        void *late = open_plugin("./late.so");
        check_counted(early);
        check_counted(late);
        CHECK(dlclose(late) == 0);
        STOP();
    }
}

STEP void a_plugin_still_searches_by_its_own_runpath_and_from_its_own_place(void) {
    api = load_api("libheaptide.so");
    START();
    void *late = open_plugin("./late.so");
    CHECK(!dlopen("nested.so", RTLD_LAZY) && strstr(dlerror(), "nested.so"));
    void *nested = FUNCTION(late, plugin_open)("nested.so");
    CHECK(nested);
    check_counted(nested);
    CHECK(FUNCTION(late, plugin_find_next)("puts") && !FUNCTION(late, plugin_find_next)("plugin_open"));
}

// Counts the words in a module's writable segments that point into heaptide.
static int count_redirections(struct dl_phdr_info *module, __attribute__((unused)) size_t size, void *count) {
    if (strstr(module->dlpi_name, "libheaptide") || strstr(module->dlpi_name, "ld-linux"))
        return 0;
    for (const ElfW(Phdr) *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;
        void **words = (void **)((module->dlpi_addr + segment->p_vaddr) & ~7UL);
        for (size_t i = 0; i < segment->p_filesz / 8; i++) {
            Dl_info target;
            *(size_t *)count += dladdr(words[i], &target) && strstr(target.dli_fname, "libheaptide");
        }
    }
    return 0;
}

static size_t redirections(void) {
    size_t count = 0;
    dl_iterate_phdr(count_redirections, &count);
    return count;
}

STEP void stopping_restores_every_table(void) {
    void *early = open_plugin("./early.so");
    api = load_api("libheaptide.so");
    EQUAL(redirections(), 0);
    START();
    void *late = open_plugin("./late.so");
    check_counted(late);
    CHECK(redirections() > 0);
    STOP();
    EQUAL(redirections(), 0);
    FUNCTION(early, plugin_allocate)(100);
    FUNCTION(late, plugin_allocate)(100);
}

static bool check_unloaded(const struct heaptide_frame *frame, void *visits) {
    CHECK(!frame->address && strstr(frame->module, "late.so") && strcmp(frame->function, "plugin_allocate") == 0);
    ++*(int *)visits;
    return false;
}

STEP void a_frame_keeps_its_name_and_loses_its_address_when_its_library_is_closed(void) {
    api = load_api("libheaptide.so");
    START();
    void *late = open_plugin("./late.so");
    FUNCTION(late, plugin_allocate)(MIB);
    dlclose(late);
    struct heaptide_stack top;
    int visits = 0;
    CHECK(api.top_stacks(&top, 1, sizeof top) == 1 && api.stack_frames(top.id, true, check_unloaded, &visits));
    EQUAL(visits, 1);
}

STEP void closing_the_library_while_it_records_is_harmless(void) {
    api = load_api("libheaptide.so");
    START();
    void *library = open_plugin("libheaptide.so");
    CHECK(dlclose(library) == 0 && dlclose(library) == 0);
    check_counted(open_plugin("./late.so"));
}

// The test puts a copy of the library in the current folder.
STEP void second_copy(void) {
    struct api first = load_api("libheaptide.so");
    api = load_api("./libheaptide.so");
    CHECK(api.start != first.start);
    if (!api.active())
        START();
    CHECK(first.active());
    FAILS(first.start(NULL, &error), HEAPTIDE_BAD_STATE, "already");
    uint64_t before = stats().live_bytes;
    void *block = hold(MIB);
    first.note_alloc(block, 2 * MIB);
    EQUAL(stats().live_bytes - before, 3 * MIB);
    api.note_free(block);
    api = first;
    EQUAL(stats().live_bytes - before, MIB);
}

MAIN(SCENARIO(libraries_loaded_earlier_and_later_are_counted_in_every_recording),
     SCENARIO(a_plugin_still_searches_by_its_own_runpath_and_from_its_own_place),
     SCENARIO(stopping_restores_every_table),
     SCENARIO(a_frame_keeps_its_name_and_loses_its_address_when_its_library_is_closed),
     SCENARIO(closing_the_library_while_it_records_is_harmless), SCENARIO(second_copy))
