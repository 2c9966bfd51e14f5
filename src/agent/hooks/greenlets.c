// A greenlet's frames end at its own root, so its stacks hang from the one that first switched to it. gevent's hub
// starts all of gevent's, so theirs hang from the line that made them, and the hub's from none.
//
// A suspended greenlet is inside one of these hooks, whose frame keeps its submitter until it goes on.
#include "agent/hooks/python_modules.h"
#include "agent/stacks/submitters.h"
#include "agent/threads/gate.h"
#include "base/text.h"

// Indexes into the C API, as greenlet.h has them from 2.0 on.
enum { API_EXIT = 2, API_THROW = 5, API_SWITCH = 6, API_IS_STARTED = 9 };

// The methods and the API's functions take two to four pointers, and the first is the greenlet to go to.
typedef void *switcher(void *target, void *first, void *second, void *third);

static struct {
    switcher *switch_method, *throw_method, *api_switch, *api_throw;
    int (*init)(void *greenlet, void *arguments, void *keywords);
    int (*is_started)(void *greenlet);
    int (*is_raised)(const void *exception_type);
    const void *exit_type;
} real;

enum kind { PLAIN, OF_GEVENT, GEVENT_HUB };

static enum kind kind_of(const struct ht_python_layout *layout, const void *greenlet) {
    enum kind kind = PLAIN;
    for (const void *type = ht_python_pointer(greenlet, layout->object_header - sizeof(void *)); type;
         type = ht_python_pointer(type, layout->object_header + HT_PYTHON_TYPE_BASE)) {
        const char *name = ht_python_pointer(type, layout->object_header + HT_PYTHON_TYPE_NAME);
        if (strstr(name, "SwitchOutGreenletWithLoop"))
            return GEVENT_HUB;
        kind = ht_starts_with(name, "gevent.") ? OF_GEVENT : kind;
    }
    return kind;
}

static struct ht_submitter submitter_of_new(const void *greenlet) {
    const struct ht_python_layout *layout = ht_python_current_layout();
    if (!layout || ht_is_called_from(layout, "/eventlet/hubs/hub.py") || !ht_enter())
        return (struct ht_submitter){0};
    struct ht_submitter submitter = kind_of(layout, greenlet) == PLAIN
                                        ? ht_submitter_here(ht_tls.thread, HT_GREENLET_MARKER)
                                        : ht_submitter_take(greenlet, NULL);
    ht_leave();
    return submitter;
}

static void *switch_by(switcher *call, void *target, void *first, void *second, void *third) {
    const struct ht_submitter own = ht_own_work.submitter;
    ht_submitter_adopt(real.is_started(target) ? (struct ht_submitter){0} : submitter_of_new(target));
    void *result = call(target, first, second, third);
    // One that is killed as it is freed ends into whichever greenlet freed it, and no hook sees that.
    ht_submitter_adopt(!result && real.is_raised(real.exit_type) ? (struct ht_submitter){0} : own);
    return result;
}

static void *switch_method(void *target, void *arguments, void *keywords) {
    return switch_by(real.switch_method, target, arguments, keywords, NULL);
}

static void *throw_method(void *target, void *arguments) {
    return switch_by(real.throw_method, target, arguments, NULL, NULL);
}

static void *api_switch(void *target, void *arguments, void *keywords) {
    return switch_by(real.api_switch, target, arguments, keywords, NULL);
}

static void *api_throw(void *target, void *type, void *value, void *traceback) {
    return switch_by(real.api_throw, target, type, value, traceback);
}

static int init(void *greenlet, void *arguments, void *keywords) {
    const struct ht_python_layout *layout = ht_python_current_layout();
    enum kind kind = layout ? kind_of(layout, greenlet) : PLAIN;
    if (kind != PLAIN && ht_enter()) {
        ht_submitter_leave(greenlet, NULL,
                           kind == OF_GEVENT ? ht_submitter_here(ht_tls.thread, HT_GREENLET_MARKER)
                                             : (struct ht_submitter){0});
        ht_leave();
    }
    return real.init(greenlet, arguments, keywords);
}

bool ht_hook_greenlets(const struct ht_python_layout *layout, const void *module) {
    void **(*open_capsule)(const void *capsule, const char *name) =
        ht_address_in(ht_python.map, "PyCapsule_GetPointer");
    const void *capsule = ht_module_item(layout, module, "_C_API"), *type = ht_module_item(layout, module, "greenlet");
    real.is_raised = ht_address_in(ht_python.map, "PyErr_ExceptionMatches");
    bool is_recent = ht_module_item(layout, module, "get_pending_cleanup_count");
    if (!open_capsule || !real.is_raised || !is_recent || !ht_python_is_a(layout, capsule, "PyCapsule"))
        return false;
    void **api = open_capsule(capsule, "greenlet._C_API");
    real.is_started = api[API_IS_STARTED];
    real.exit_type = api[API_EXIT];
    const struct ht_method_hook hooks[] = {
        {"switch", HT_METHOD_TAKES_TUPLE | HT_METHOD_TAKES_KEYWORDS, switch_method, (void **)&real.switch_method},
        {"throw", HT_METHOD_TAKES_TUPLE, throw_method, (void **)&real.throw_method},
    };
    if (!ht_hook_methods(layout, type, hooks, HT_COUNT(hooks)))
        return false;
    ht_hook_slot(&api[API_SWITCH], api_switch, (void **)&real.api_switch);
    ht_hook_slot(&api[API_THROW], api_throw, (void **)&real.api_throw);
    const void *wrapper =
        ht_module_item(layout, ht_python_pointer(type, layout->object_header + HT_PYTHON_TYPE_DICT), "__init__");
    if (ht_python_is_a(layout, wrapper, "wrapper_descriptor"))
        ht_hook_slot((void **)((uintptr_t)wrapper + layout->object_header + HT_PYTHON_WRAPPER_FUNCTION), init,
                     (void **)&real.init);
    return true;
}
