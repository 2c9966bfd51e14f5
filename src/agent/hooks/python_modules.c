#include "agent/hooks/python_modules.h"

#include "agent/core/attachment.h"
#include "agent/stacks/python.h"

// PyMethodDef.
struct method {
    const char *name;
    void *function;
    int flags;
    const char *doc;
};

// None of these allocates or raises.
static struct {
    ht_python_dict_next *dict_next;
    const void *(*modules)(void);
    int (*is_initialized)(void);
} python;

static bool is_due, is_looking; // Set while a module may have come unnoticed, and while a thread looks for it.
static size_t module_count;     // At the last look.

// Programs that only import `queue` are left alone.
static struct part {
    const char *module, *users[2], *files[2];
    bool (*hook)(const struct ht_python_layout *layout, const void *module);
    bool is_hooked;
} parts[] = {
    {"_queue",
     {"concurrent.futures.thread", "aiosqlite.core"},
     {"/concurrent/futures/thread.py", "/aiosqlite/core.py"},
     ht_hook_queues},
    {"greenlet._greenlet", {"greenlet._greenlet"}, {"/greenlet/__init__.py"}, ht_hook_greenlets},
};

static struct part *const queues = &parts[0];

void ht_python_modules_adopt(const struct link_map *map) {
    python.dict_next = ht_address_in(map, "PyDict_Next");
    python.modules = ht_address_in(map, "PyImport_GetModuleDict");
    python.is_initialized = ht_address_in(map, "Py_IsInitialized");
    ht_store(is_due, python.is_initialized());
}

const void *ht_module_item(const struct ht_python_layout *layout, const void *dict, const char *name) {
    return ht_python_item(layout, python.dict_next, dict, name);
}

static struct method *find_method(const struct ht_python_layout *layout, const void *type,
                                  const struct ht_method_hook *wanted) {
    struct method *method = (struct method *)ht_python_pointer(type, layout->object_header + HT_PYTHON_TYPE_METHODS);
    for (; method && method->name; method++)
        if (strcmp(method->name, wanted->name) == 0)
            return method->flags == wanted->flags ? method : NULL;
    return NULL;
}

bool ht_hook_methods(const struct ht_python_layout *layout, const void *type, const struct ht_method_hook *hooks,
                     size_t count) {
    if (!ht_python_has_flag(layout, type, HT_PYTHON_FLAG_TYPE))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!find_method(layout, type, &hooks[i]))
            return false;
    for (size_t i = 0; i < count; i++)
        ht_hook_slot(&find_method(layout, type, &hooks[i])->function, hooks[i].hook, hooks[i].original);
    return true;
}

// It is asked of every code object that dies, so it copies nothing.
static bool has_file(const struct ht_python_layout *layout, const void *code, const char *ending) {
    const void *file = ht_python_pointer(code, layout->code_file);
    if (!file)
        return false;
    struct ht_python_characters name = ht_python_characters(layout, file);
    if (!name.is_ascii)
        return ht_python_matches(layout, file, HT_MATCH_ENDING, ending);
    size_t length = strlen(ending);
    return name.count >= length && memcmp((const char *)name.start + name.count - length, ending, length) == 0;
}

bool ht_is_called_from(const struct ht_python_layout *layout, const char *file_ending) {
    const void *state = ht_python.thread_state(), *frame = state ? ht_python_top_frame(layout, state) : NULL;
    return frame && has_file(layout, ht_python_code(layout, frame), file_ending);
}

static bool may_look(void) {
    return python.modules && python.is_initialized() && ht_python_is_attached() && !ht_thread_is_injected();
}

static size_t count_modules(const struct ht_python_layout *layout) {
    return ht_python_field(size_t, python.modules(), layout->object_header + HT_PYTHON_SIZE);
}

// NULL unless the module has been imported.
static const void *dict_of_module(const struct ht_python_layout *layout, const char *name) {
    const void *module = ht_module_item(layout, python.modules(), name);
    return ht_python_is_a(layout, module, "module")
               ? ht_python_pointer(module, layout->object_header + HT_PYTHON_MODULE_DICT)
               : NULL;
}

static void hook_if_used(const struct ht_python_layout *layout, struct part *part) {
    bool is_used = false;
    for (size_t i = 0; !is_used && i < HT_COUNT(part->users) && part->users[i]; i++)
        is_used = ht_module_item(layout, python.modules(), part->users[i]);
    const void *module = is_used ? dict_of_module(layout, part->module) : NULL;
    if (!module)
        return;
    if (part->hook(layout, module))
        ht_store(part->is_hooked, true);
    else
        ht_store(module_count, 0); // A module is listed before it is filled.
}

static void look(const struct ht_python_layout *layout) {
    if (ht_exchange(is_looking, true))
        return;
    ht_store(is_due, false);
    ht_store(module_count, count_modules(layout));
    for (struct part *part = parts; part < parts + HT_COUNT(parts); part++)
        if (!part->is_hooked)
            hook_if_used(layout, part);
    ht_release(is_looking, false); // With the exchange above.
}

static void look_if_due(const struct ht_python_layout *layout) {
    // Without the GIL, code dies only at the next collection, so any import may have been the one.
    if ((ht_load(is_due) || layout->free_threaded) && may_look() &&
        (ht_load(is_due) || count_modules(layout) != ht_load(module_count)))
        look(layout);
}

// A module's body dies as its import ends.
void ht_upcall_hook_python_modules(const void *dead_code) {
    const struct ht_python_layout *layout = ht_python_current_layout();
    for (const struct part *part = parts; layout && dead_code && part < parts + HT_COUNT(parts); part++)
        for (size_t i = 0; !ht_load(part->is_hooked) && i < HT_COUNT(part->files) && part->files[i]; i++)
            if (has_file(layout, dead_code, part->files[i]))
                ht_store(is_due, true);
    if (layout)
        look_if_due(layout);
}

void ht_python_modules_note_thread_start(void) {
    const struct ht_python_layout *layout = ht_python_current_layout();
    if (!layout || ht_load(queues->is_hooked) || !may_look())
        return;
    look_if_due(layout);
    if (ht_load(queues->is_hooked))
        ht_queues_note_unseen_job();
}

static void *(*real_exec_dynamic)(void *imp, void *module);

static void *exec_dynamic(void *imp, void *module) {
    void *result = real_exec_dynamic(imp, module);
    ht_upcall_hook_python_modules(NULL);
    return result;
}

// Without the GIL, no code dies as greenlet's import ends, and the first switch may come before any new stack. So the
// call that finishes the import of its C module stands in.
void ht_python_modules_examine(const struct link_map *library) {
    const struct ht_python_layout *layout = ht_python_current_layout();
    if (!layout || !layout->free_threaded || real_exec_dynamic || !strstr(library->l_name, "/_greenlet.") ||
        !may_look())
        return;
    const void *imp = dict_of_module(layout, "_imp");
    const void *function = imp ? ht_module_item(layout, imp, "exec_dynamic") : NULL;
    if (!ht_python_is_a(layout, function, "builtin_function_or_method"))
        return;
    struct method *method =
        (struct method *)ht_python_pointer(function, layout->object_header + HT_PYTHON_BUILTIN_METHOD);
    if (method->flags == HT_METHOD_TAKES_ONE)
        ht_hook_slot(&method->function, exec_dynamic, (void **)&real_exec_dynamic);
}
