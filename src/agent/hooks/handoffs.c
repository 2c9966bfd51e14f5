// Sees work being handed to a thread pool. Whoever has work for a library's threads must wake them or wait for them, so
// the library's own calls of those functions are redirected, in its GOT alone. This holds whether or not the caller has
// released the GIL, and however Python has called the library. OpenMP makes its own system calls, so there the calls
// into the library are redirected instead.
#include <linux/futex.h>

#include "agent/core/fence.h"
#include "agent/core/lock.h"
#include "agent/core/system.h"
#include "agent/hooks/parts.h"
#include "agent/loader/objects.h"
#include "agent/stacks/handoffs.h"
#include "agent/stacks/modules.h"
#include "agent/stacks/python.h"
#include "agent/threads/gate.h"
#include "arch/trampolines.h"
#include "stack/unwind.h"

#define MOST_HOOKS 1024

enum function_trait {
    WAITS = 1,
    IS_SIGNAL_SAFE = 2, // A handler may call it, having interrupted the interpreter halfway through linking a frame.
    IS_SYSCALL = 4,
    IS_FOR_SPINNERS = 8,
    IS_EARLY = 16, // Any call into the library may make it. See ht_thread_pool_note_activity.
    WAKES_ONE = 32,
};

static const struct function {
    const char *name;
    uint8_t traits;
} imported_functions[] = {
    {"pthread_cond_signal", WAKES_ONE},
    {"pthread_cond_broadcast"},
    {"pthread_cond_wait", WAITS},
    {"pthread_cond_timedwait", WAITS},
    {"pthread_cond_clockwait", WAITS},
    {"pthread_barrier_wait", WAITS},
    {"pthread_join"},
    {"pthread_mutex_lock", IS_FOR_SPINNERS | IS_EARLY},
    {"cnd_signal", WAKES_ONE},
    {"cnd_broadcast"},
    {"cnd_wait", WAITS},
    {"cnd_timedwait", WAITS},
    {"thrd_join"},
    {"sem_post", IS_SIGNAL_SAFE},
    {"sem_wait", WAITS},
    {"sem_timedwait", WAITS},
    {"syscall", IS_SYSCALL | IS_SIGNAL_SAFE},
    {"_ZNSt18condition_variable10notify_oneEv", WAKES_ONE},
    {"_ZNSt18condition_variable10notify_allEv"},
    {"_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE", WAITS},
    {"_ZNSt6thread4joinEv"},
    {"_ZNSt3__118condition_variable10notify_oneEv", WAKES_ONE},
    {"_ZNSt3__118condition_variable10notify_allEv"},
    {"_ZNSt3__118condition_variable4waitERNS_11unique_lockINS_5mutexEEE", WAITS},
    {"_ZNSt3__16thread4joinEv"},
    {"PyEval_SaveThread", IS_EARLY},
};

// The calls that start a parallel region. LLVM's runtime has the first beside those of GCC.
// clang-format off
static const char *const openmp_functions[] = {
    "__kmpc_fork_call", "GOMP_parallel", "GOMP_parallel_start", "GOMP_parallel_sections", "GOMP_parallel_reductions",
    "GOMP_parallel_loop_static", "GOMP_parallel_loop_dynamic", "GOMP_parallel_loop_guided",
    "GOMP_parallel_loop_runtime", "GOMP_parallel_loop_nonmonotonic_dynamic", "GOMP_parallel_loop_nonmonotonic_guided",
    "GOMP_parallel_loop_nonmonotonic_runtime", "GOMP_parallel_loop_maybe_nonmonotonic_runtime",
};
// clang-format on

// One for each trampoline. They are added under the lock, and never change.
static struct hook {
    uintptr_t original;
    struct ht_thread_pool *pool;
    uint8_t traits;
} hooks[MOST_HOOKS];
static size_t hook_count;

static bool has_hooked_loaded_libraries;

static bool is_in_signal_handler(struct ht_thread *thread, const void *hook_frame) {
    enum { MOST_FRAMES = 64 };
    struct ht_registers registers = ht_registers_of_caller(hook_frame);
    uint32_t depth = (uint32_t)registers.sp;
    uint32_t *known = &thread->handoff_depths[(ht_hash_word(depth) >> 32) % HT_COUNT(thread->handoff_depths)];
    if (*known == depth)
        return false;
    bool is_own = ht_thread_owns_stack_at(thread, registers.sp);
    struct ht_stack_window window = {registers.sp, is_own ? thread->stack_top : registers.sp};
    uint64_t generation = ht_modules_generation();
    for (size_t count = 0; count < MOST_FRAMES && !ht_object_holds(&ht_python.object, registers.pc); count++) {
        union ht_rule rule = ht_code_site(generation, registers).rule;
        if (rule.kind == HT_RULE_SIGNAL)
            return true;
        if (!ht_unwind_step(&registers, rule, &window))
            break;
    }
    *known = depth;
    return false;
}

static bool is_wait(const struct hook *hook, const uintptr_t *arguments) {
    int command = (int)arguments[2] & FUTEX_CMD_MASK;
    return hook->traits & IS_SYSCALL ? command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET : hook->traits & WAITS;
}

static HT_NOINLINE void note_call(const struct hook *hook, const uintptr_t *arguments) {
    if (!ht_enter())
        return;
    struct ht_thread *thread = ht_tls.thread;
    if (!thread->member.pool)
        ht_handoff_follow(thread, HT_CALLER());
    bool is_member = thread->member.pool == hook->pool;
    if (hook->traits & IS_EARLY && !is_member)
        ht_thread_pool_note_early_call(hook->pool);
    else
        ht_thread_pool_note_activity(hook->pool);
    if (is_member)
        ht_handoff_note_member(thread, is_wait(hook, arguments), hook->traits & WAKES_ONE);
    else if (!(hook->traits & IS_SIGNAL_SAFE && is_in_signal_handler(thread, HT_CALLER())))
        ht_handoff_publish(thread, hook->pool, hook->traits & WAKES_ONE, HT_CALLER());
    ht_leave();
}

__attribute__((used)) static uintptr_t on_handoff(uint32_t index, const uintptr_t *arguments) {
    const struct hook *hook = &hooks[index];
    if (hook->traits & IS_EARLY ? ht_load(hook->pool->early_calls_left)
                                : !(hook->traits & IS_SYSCALL) || arguments[0] == SYS_futex)
        note_call(hook, arguments);
    return hook->original;
}

HT_DEFINE_TRAMPOLINES(ht_handoff_trampolines, MOST_HOOKS, on_handoff);

// NULL unless the address is a trampoline's.
static const struct hook *hook_at(uintptr_t address) {
    size_t index = (address - (uintptr_t)ht_handoff_trampolines) / HT_TRAMPOLINE_BYTES;
    return index < MOST_HOOKS ? &hooks[index] : NULL;
}

// Returns `original` if there is no room, or if it is a trampoline already.
static uintptr_t trampoline_for(struct ht_thread_pool *pool, uintptr_t original, uint8_t traits) {
    size_t index = 0;
    while (index < hook_count && (hooks[index].pool != pool || hooks[index].original != original))
        index++;
    if (index == MOST_HOOKS || hook_at(original))
        return original;
    if (index == hook_count) {
        hooks[hook_count++] = (struct hook){original, pool, traits};
        ht_fence_before_hooking();
    }
    return (uintptr_t)ht_handoff_trampolines + index * HT_TRAMPOLINE_BYTES;
}

static uintptr_t hook_import(void *context, const char *name, uintptr_t address) {
    struct ht_thread_pool *pool = context;
    for (const struct function *each = imported_functions; each < imported_functions + HT_COUNT(imported_functions);
         each++)
        if (strcmp(name, each->name) == 0 && (!(each->traits & IS_FOR_SPINNERS) || pool->traits & HT_THREAD_POOL_SPINS))
            return trampoline_for(pool, address, each->traits);
    return address;
}

static uintptr_t hook_openmp_import(void *context, const char *name, uintptr_t address) {
    struct ht_thread_pool *pool = context;
    for (size_t i = 0; address >= pool->start && address < pool->end && i < HT_COUNT(openmp_functions); i++)
        if (strcmp(name, openmp_functions[i]) == 0)
            return trampoline_for(pool, address, 0);
    return address;
}

// An OpenMP runtime is hooked as it is loaded, unless its threads are the first that we see of it.
static void hook_openmp(struct ht_thread_pool *pool, const struct link_map *runtime) {
    if (hook_at((uintptr_t)ht_address_in(runtime, "GOMP_parallel")))
        return;
    for (size_t i = 0; i < HT_COUNT(openmp_functions); i++) {
        uintptr_t original = (uintptr_t)ht_address_in(runtime, openmp_functions[i]);
        uintptr_t trampoline = original ? trampoline_for(pool, original, 0) : 0;
        if (trampoline != original)
            ht_redirect_definition(runtime, openmp_functions[i], original, trampoline);
    }
    // An object that another thread is still relocating cannot be found by address yet, and must be left alone.
    struct ht_object user;
    ht_each_link (map)
        if (map != runtime && ht_object_at((uintptr_t)map->l_ld, &user) && user.map == map)
            ht_redirect_imports(&user, hook_openmp_import, pool);
}

// Needs the lock, which keeps dlclose from beginning.
static struct ht_thread_pool *hook_library(const struct ht_object *library) {
    struct ht_thread_pool *pool = ht_thread_pool_of(library);
    uint64_t generation = ht_modules_generation() + 1;
    if (!pool || pool->hooked_in == generation)
        return pool;
    if (!(pool->traits & HT_THREAD_POOL_IS_OPENMP))
        ht_redirect_imports(library, hook_import, pool);
    else if (!ht_load(ht_objects.closing))
        hook_openmp(pool, library->map);
    pool->hooked_in = generation;
    return pool;
}

static void hook_under_lock(const struct ht_object *library) {
    if (ht_lock()) {
        hook_library(library);
        ht_unlock();
    }
}

struct ht_thread_pool *ht_hook_thread_pool_of(uintptr_t routine, const void *argument) {
    if (!ht_load(ht_python.layout) || !ht_lock())
        return NULL;
    struct ht_object library;
    struct ht_thread_pool *pool = ht_library_of_new_thread(routine, argument, &library) ? hook_library(&library) : NULL;
    ht_unlock();
    return pool;
}

void ht_handoff_hooks_examine(const struct ht_object *library) {
    if (!ht_load(ht_python.layout) || !ht_symbol_in(library->map, "GOMP_parallel"))
        return;
    ht_set_guard(false);
    if (ht_enter()) {
        hook_under_lock(library);
        ht_leave();
    }
    ht_set_guard(true);
}

static uintptr_t note_thread_start(void *context, const char *name, uintptr_t address) {
    static const char cxx_start[] = "_ZNSt6thread15_M_start_thread";
    *(bool *)context |= strcmp(name, "pthread_create") == 0 || strcmp(name, "thrd_create") == 0 ||
                        strncmp(name, cxx_start, sizeof cxx_start - 1) == 0;
    return address;
}

static void hook_if_it_starts_threads(const struct ht_object *library) {
    bool starts_threads = ht_symbol_in(library->map, "GOMP_parallel");
    if (!starts_threads)
        ht_redirect_imports(library, note_thread_start, &starts_threads);
    if (starts_threads)
        hook_under_lock(library);
}

static uintptr_t unhook_import(__attribute__((unused)) void *context, __attribute__((unused)) const char *name,
                               uintptr_t address) {
    const struct hook *hook = hook_at(address);
    return hook ? hook->original : address;
}

static void unhook(const struct ht_object *object) {
    for (size_t i = 0; i < HT_COUNT(openmp_functions); i++) {
        uintptr_t address = (uintptr_t)ht_address_in(object->map, openmp_functions[i]);
        if (hook_at(address))
            ht_redirect_definition(object->map, openmp_functions[i], address, hook_at(address)->original);
    }
    ht_redirect_imports(object, unhook_import, NULL);
}

void ht_handoff_hooks_update(bool on) {
    bool can_hook = ht_load(ht_agent.gate) == HT_GATE_OPEN && ht_load(ht_python.layout);
    if (on ? has_hooked_loaded_libraries || !can_hook : !has_hooked_loaded_libraries && !hook_count)
        return;
    struct ht_object object;
    ht_each_link (map) {
        if (!ht_object_describe(map, &object))
            continue;
        if (on)
            hook_if_it_starts_threads(&object);
        else
            unhook(&object);
    }
    for (size_t i = 0; !on && i < hook_count; i++)
        hooks[i].pool->hooked_in = 0;
    has_hooked_loaded_libraries = on;
}
