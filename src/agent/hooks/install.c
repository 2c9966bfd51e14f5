// A library that comes before libc hooks it by exporting the same names. One that was loaded later, or that stands
// behind another allocator, has to redirect the calls instead. Every one has to redirect the calls that ignore that
// order: those of a library that is opened with RTLD_DEEPBIND, and those through dlsym on a library's handle.
#include <setjmp.h>

#include "agent/core/state.h"
#include "agent/hooks/hooks.h"
#include "agent/hooks/parts.h"
#include "agent/loader/next.h"
#include "agent/loader/objects.h"
#include "agent/process/ending.h"
#include "agent/process/interpreter.h"
#include "agent/stacks/python.h"

// AddressSanitizer otherwise refuses to run a program in which it is not the first library.
HT_EXPORT const char *__asan_default_options(void) { // NOLINT(bugprone-reserved-identifier,misc-use-internal-linkage)
    return "verify_asan_link_order=0";
}

// What longjmp is called in a fortified program.
void __longjmp_chk(jmp_buf target, int value); // NOLINT(bugprone-reserved-identifier)

// The linker binds these names to our own definitions.
#define HOOK(name) {#name, (void *)(name)}

// clang-format off
static struct ht_redirection malloc_family[] = {
    HOOK(free), HOOK(free_sized), HOOK(free_aligned_sized), HOOK(realloc), HOOK(reallocarray), HOOK(malloc),
    HOOK(calloc), HOOK(memalign), HOOK(aligned_alloc), HOOK(posix_memalign), HOOK(valloc), HOOK(pvalloc),
};
static struct ht_redirection others[] = {
    HOOK(munmap), HOOK(mremap), HOOK(mprotect), HOOK(mmap), HOOK(mmap64), HOOK(shmat), HOOK(shmdt), HOOK(dlclose),
    HOOK(pthread_create), HOOK(thrd_create), HOOK(pthread_setname_np), HOOK(prctl), HOOK(clone),
    HOOK(wait), HOOK(waitpid), HOOK(wait3), HOOK(wait4), HOOK(waitid), HOOK(_exit), HOOK(_Exit),
    HOOK(execve), HOOK(execveat), HOOK(fexecve), HOOK(execv), HOOK(execvp), HOOK(execvpe), HOOK(execl), HOOK(execle),
    HOOK(execlp), HOOK(posix_spawn), HOOK(posix_spawnp), HOOK(pidfd_spawn), HOOK(pidfd_spawnp), HOOK(system), HOOK(popen),
    HOOK(connect), HOOK(accept4),
    HOOK(__sigsetjmp), HOOK(siglongjmp), HOOK(longjmp), HOOK(_longjmp), HOOK(__longjmp_chk),
};
// clang-format on

// A child that is forked halfway through a change has to make it again. The releases of ON and OFF pair with the fork,
// which copies memory: a child that sees them has all the rewritten pointers.
enum state { OFF, ON, CHANGING };

static enum state operators, redirections;
static bool are_kept;

static void update_operators(bool on) {
    // A sanitizer checks that each block is freed the way it was made, which our operators do not keep to.
    const struct link_map *allocator = ht_next.allocator.map;
    if (operators == (on ? ON : OFF) || !allocator || ht_next.is_bypassed ||
        ht_symbol_in(allocator, "__sanitizer_print_stack_trace"))
        return;
    ht_store(operators, CHANGING);
    ht_redirect_operators(allocator, on);
    ht_release(operators, on ? ON : OFF);
}

// The first malloc may be a wrapper that calls ours. Then redirecting it to ours would make a loop.
static bool first_malloc_reaches_us(void) {
    const struct link_map *first = ht_definer_of(_r_debug.r_map, "malloc");
    void *(*first_malloc)(size_t) = ht_address_in(first, "malloc");
    void (*first_free)(void *) = ht_address_from(first, "free");
    return HT_REACHES_A_HOOK(first_free(first_malloc(1)));
}

// Whether a library may look up the next definition of a name that it defines. glibc's own parts and the well-known
// allocators use dlsym for other things.
static bool may_be_wrapper(const struct link_map *map) {
    return (ht_mentions(map, "dlsym") || ht_mentions(map, "dlvsym")) && !ht_mentions(map, "GLIBC_PRIVATE") &&
           !ht_symbol_in(map, "mallctl") && !ht_symbol_in(map, "tc_malloc") && !ht_symbol_in(map, "mi_malloc");
}

// Whether one of these hooks may reach libc through a wrapper. Then redirecting libc to that hook would make a loop.
static bool is_wrapped(const struct link_map *first, const struct ht_redirection *list, size_t count) {
    for (const struct link_map *map = first; map && !ht_is_libc(map); map = map->l_next)
        for (size_t i = 0; map->l_ld != _DYNAMIC && i < count; i++)
            if (ht_symbol_in(map, list[i].name) && may_be_wrapper(map))
                return true;
    return false;
}

// The plan is made once, before any symbol has been rewritten.
static struct {
    bool is_made, redirects_first_malloc, are_others_wrapped;
    enum ht_libc_malloc_role role;
} plan;

static void make_plan(void) {
    if (!ht_next.is_first_malloc && !ht_next.is_bypassed)
        plan.redirects_first_malloc = !ht_next.is_before_libc || !first_malloc_reaches_us();
    if (plan.redirects_first_malloc)
        ht_next_resolve_allocator(_r_debug.r_map);
    const struct link_map *own = ht_own_link();
    if (is_wrapped(plan.redirects_first_malloc ? _r_debug.r_map : own, malloc_family, HT_COUNT(malloc_family)))
        plan.role = HT_LIBC_MALLOC_WRAPPED;
    else if (ht_next.allocator.map)
        plan.role = HT_LIBC_MALLOC_REPLACED;
    plan.are_others_wrapped = is_wrapped(own, others, HT_COUNT(others));
    plan.is_made = true;
}

// An allocator may leave some names to libc. Those names end up with the hooks of `malloc_family`, which come last and
// go first.
static void redirect_malloc(const struct link_map *libc, bool on) {
    if (on)
        ht_redirect_libc_malloc(plan.role, true);
    if (plan.redirects_first_malloc)
        ht_redirect(malloc_family, HT_COUNT(malloc_family), NULL, on);
    else if (plan.role != HT_LIBC_MALLOC_WRAPPED)
        ht_redirect(malloc_family, HT_COUNT(malloc_family), ht_next.allocator.map ? ht_next.allocator.map : libc, on);
    if (!on)
        ht_redirect_libc_malloc(plan.role, false);
}

static void redirect_libc(bool on) {
    if (!plan.is_made)
        make_plan();
    if (redirections == (on ? ON : OFF))
        return;
    ht_store(redirections, CHANGING);
    const struct link_map *libc = ht_libc_from(_r_debug.r_map);
    if (!ht_next.is_bypassed)
        redirect_malloc(libc, on);
    if (!ht_next.is_before_libc || !plan.are_others_wrapped)
        ht_redirect(others, HT_COUNT(others), ht_next.is_before_libc ? libc : NULL, on);
    ht_cache_drop_all(&ht_objects.sites); // Libraries may have been unloaded unseen.
    ht_release(redirections, on ? ON : OFF);
}

void ht_hooks_install_early(void) {
    if (!ht_next.is_first_malloc)
        return;
    redirect_libc(true);
    update_operators(true);
}

void ht_hooks_update(void) {
    are_kept |= ht_agent.slow_flags & HT_SLOW_MEASURES;
    bool is_needed = are_kept || ht_agent.level;
    redirect_libc(is_needed);
    update_operators(is_needed);
    ht_clear_new_blocks(ht_agent.level > HT_LEVEL_SAMPLE && ht_settings.takes_snapshots);
    ht_libraries_watch(is_needed);
    ht_watch_for_exit();
    if (ht_load(ht_agent.gate) == HT_GATE_OPEN)
        ht_interpreter_find();
    if (!ht_next.is_before_libc) // Our dlclose will not always be there to do it.
        ht_interpreter_pin();
    ht_python_hooks_update();
    ht_handoff_hooks_update(is_needed);
}

void ht_hooks_after_fork(void) {
    if (operators == CHANGING || redirections == CHANGING || (ht_agent.level && redirections == OFF))
        ht_hooks_update();
}

static bool may_redirect(void) {
    return !ht_load(are_kept) || ht_load(redirections) != ON;
}

// The loader has no call that lends its lock, but dlsym holds it while it runs the resolver of an indirect function.
static __thread struct callback {
    void (*call)(void *context);
    void *context;
} *pending_call __attribute__((tls_model("initial-exec")));

static void do_nothing(void) {
}

__attribute__((used)) static void (*run_pending_call(void))(void) {
    const struct callback *taken = pending_call;
    pending_call = NULL;
    if (taken)
        taken->call(taken->context);
    return do_nothing;
}

HT_EXPORT void heaptide_under_loader_lock(void) __attribute__((ifunc("run_pending_call")));

void ht_hooks_hold_loader_and_call(void call(void *context), void *context) {
    pending_call = &(struct callback){call, context};
    // Our own link map is no handle unless dlopen has loaded us. The default scope of a caller always includes itself.
    if (!may_redirect() || !dlsym(RTLD_DEFAULT, "heaptide_under_loader_lock") || pending_call)
        run_pending_call();
}
