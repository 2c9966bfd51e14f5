#include "recorder/attach/safe_point.h"

#include <elfutils/libdwfl.h>
#include <linux/futex.h>
#include <string.h>

#include "arch/frames.h"
#include "symbols/regular_file.h"

enum { MOST_FRAMES = 4096 };

struct ht_safety_check {
    const struct ht_target *target;
    const struct ht_runtime *runtime;
    Dwfl *modules;
    ht_address_ranges plain_calls, string_functions;
    struct ht_address_range malloc_stats; // The one function that waits for output while it holds malloc's lock.
};

bool ht_is_in_libc(const struct ht_runtime *runtime, uintptr_t address) {
    return ht_range_holds(runtime->libc.code, address) || ht_range_holds(runtime->libpthread.code, address) ||
           ht_range_holds(runtime->libdl.code, address) || ht_range_holds(runtime->vdso, address);
}

// A path in /proc/PID/maps is ours if the process was only chrooted, and else its own. An upgrade may have replaced it.
static int open_module(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base, char **path, Elf **elf) {
    const struct ht_target *target = ((const struct ht_safety_check *)*context)->target;
    const int roots[] = {target->root, HT_OWN_ROOT};
    for (size_t i = 0; i < HT_COUNT(roots); i++) {
        struct stat status;
        ht_auto_close int fd = ht_open_regular_in(roots[i], name, &status);
        if (fd >= 0 && ht_loaded_is_file(target->memory, base, fd))
            return ht_take_fd(&fd);
    }
    // Under this name, libdw copies the module out of the process.
    ht_auto_free char *in_memory = ht_format("[vdso: %d]", target->live_tid);
    return dwfl_linux_proc_find_elf(module, context, in_memory, base, path, elf);
}

static int open_no_debug_file(__attribute__((unused)) Dwfl_Module *module, __attribute__((unused)) void **context,
                              __attribute__((unused)) const char *name, __attribute__((unused)) Dwarf_Addr base,
                              __attribute__((unused)) const char *path, __attribute__((unused)) const char *link,
                              __attribute__((unused)) GElf_Word checksum, __attribute__((unused)) char **found) {
    return -1;
}

static int tell_module(__attribute__((unused)) Dwfl_Module *module, void **context,
                       __attribute__((unused)) const char *name, __attribute__((unused)) Dwarf_Addr base, void *check) {
    *context = check;
    return DWARF_CB_OK;
}

// A program that calls these without ever waiting spends nearly all its time inside them.
static void find_plain_calls(struct ht_safety_check *check) {
    static const char *const names[] = {
        "read",    "write",   "readv",     "writev",          "pread64",       "pwrite64",    "recv",   "recvfrom",
        "recvmsg", "send",    "sendto",    "sendmsg",         "poll",          "ppoll",       "select", "epoll_wait",
        "getppid", "syscall", "nanosleep", "clock_nanosleep", "clock_gettime", "sched_yield", "usleep", "getrandom"};
    const struct ht_runtime *runtime = check->runtime;
    for (size_t i = 0; i < HT_COUNT(names); i++) {
        ht_vector_push(&check->plain_calls, ht_loaded_symbol(&runtime->libc, names[i]));
        ht_vector_push(&check->plain_calls, ht_loaded_symbol(&runtime->libpthread, names[i]));
    }
    ht_vector_push(&check->plain_calls, runtime->vdso);
}

struct ht_safety_check *ht_safety_check_create(const struct ht_target *target, const struct ht_runtime *runtime) {
    static const Dwfl_Callbacks callbacks = {open_module, open_no_debug_file};
    struct ht_safety_check *check = ht_new(struct ht_safety_check, 1);
    *check = (struct ht_safety_check){target, runtime, dwfl_begin(&callbacks),
                                      .malloc_stats = ht_loaded_symbol(&runtime->libc, "malloc_stats")};
    find_plain_calls(check);
    ht_loaded_chosen_functions(&runtime->libc, &check->string_functions);
    if (check->modules && !dwfl_linux_proc_report(check->modules, target->live_tid) &&
        !dwfl_report_end(check->modules, NULL, NULL) && !dwfl_getmodules(check->modules, tell_module, check, 0) &&
        !dwfl_linux_proc_attach(check->modules, target->live_tid, true))
        return check;
    dwfl_end(check->modules);
    ht_vector_free(&check->plain_calls);
    ht_vector_free(&check->string_functions);
    free(check);
    return NULL;
}

static bool any_starts_in(const ht_address_ranges *ranges, struct ht_address_range range) {
    ht_vector_each (each, ranges)
        if (ht_range_holds(range, each->start))
            return true;
    return false;
}

// glibc's string functions have no names. None touches the stack, so one row of the unwinding table covers the whole of
// each.
static bool is_in_string_function(const struct ht_safety_check *check, uintptr_t address) {
    Dwarf_Addr bias, start, end;
    Dwfl_Module *module = dwfl_addrmodule(check->modules, address);
    Dwarf_CFI *table = module ? dwfl_module_eh_cfi(module, &bias) : NULL;
    ht_auto_free Dwarf_Frame *row = NULL;
    return table && !dwarf_cfi_addrframe(table, address - bias, &row) &&
           dwarf_frame_info(row, &start, &end, NULL) >= 0 &&
           any_starts_in(&check->string_functions, (struct ht_address_range){start + bias, end + bias});
}

// This is how libc waits for a lock, and malloc may hold one already.
static bool waits_for_lock(const struct ht_stop *stop) {
    enum { CONTENDED = 2 };
    return ht_interrupted_call(&stop->registers) == SYS_futex &&
           ((int)ht_register_call_argument_2(&stop->registers) & FUTEX_CMD_MASK) == FUTEX_WAIT &&
           (uint32_t)ht_register_call_argument_3(&stop->registers) == CONTENDED;
}

// From the innermost frame, a safe stack is: libc perhaps, the program, libc that started the thread, and `_start`.
enum part { CALLED_LIBC, PROGRAM, STARTING_LIBC, ENTRY_POINT };

struct walk {
    const struct ht_safety_check *check;
    const struct ht_stop *stop;
    enum part part;
    size_t frames;
    uintptr_t libc_entry; // In the outermost frame of CALLED_LIBC.
    uintptr_t last_pc;
    const char *hazard;
};

static bool is_harmless_call(const struct walk *walk) {
    const struct ht_safety_check *check = walk->check;
    if (ht_restarted_call(&walk->stop->registers) >= 0)
        return !waits_for_lock(walk->stop) && !ht_range_holds(check->malloc_stats, walk->libc_entry);
    ht_vector_each (call, &check->plain_calls)
        if (ht_range_holds(*call, walk->libc_entry))
            return true;
    return walk->frames == 1 && is_in_string_function(check, walk->libc_entry);
}

#define IN_LIBC "inside malloc or another part of the C library"

static const char *step(struct walk *walk, uintptr_t address, bool was_interrupted) {
    const struct ht_runtime *runtime = walk->check->runtime;
    bool is_libc = ht_is_in_libc(runtime, address);
    if (ht_range_holds(runtime->loader.code, address))
        return "inside the loader";
    if (ht_range_holds(runtime->allocator.code, address))
        return "inside its allocator";
    // The agent calls string functions under its locks, but has none while it passes on a call such as waitpid.
    if (ht_range_holds(runtime->agent.code, address) &&
        (!walk->frames || ht_restarted_call(&walk->stop->registers) < 0))
        return "inside heaptide's library";
    if (!walk->frames &&
        ht_range_holds((struct ht_address_range){runtime->stub_place, runtime->stub_place + HT_STUB_BYTES}, address))
        return "inside heaptide's entry";
    if (walk->frames && was_interrupted)
        return "inside a signal handler";
    if (walk->part == ENTRY_POINT)
        return "inside a callback from the C library";
    if (walk->part == CALLED_LIBC && is_libc)
        walk->libc_entry = address;
    else if (walk->part == CALLED_LIBC && walk->frames && !is_harmless_call(walk))
        return IN_LIBC;
    else if (is_libc)
        walk->part = STARTING_LIBC;
    else
        walk->part = walk->part == STARTING_LIBC ? ENTRY_POINT : PROGRAM;
    return NULL;
}

static int visit_frame(Dwfl_Frame *frame, void *context) {
    struct walk *walk = context;
    Dwarf_Addr pc;
    bool was_interrupted;
    if (!dwfl_frame_pc(frame, &pc, &was_interrupted))
        return DWARF_CB_ABORT;
    pc = ht_return_address(pc); // An older libdw leaves its signature on.
    // An older `_start` has no tables, and libdw then takes the link register for its caller.
    if (walk->part == ENTRY_POINT && pc == walk->last_pc)
        return DWARF_CB_ABORT;
    walk->last_pc = pc;
    // libdw says so of the signal's trampoline too.
    walk->hazard = step(walk, was_interrupted ? pc : pc - 1, was_interrupted);
    return walk->hazard || ++walk->frames == MOST_FRAMES ? DWARF_CB_ABORT : DWARF_CB_OK;
}

const char *ht_safety_check_hazard(struct ht_safety_check *check, const struct ht_stop *stop) {
    // Nothing tells such an allocator's code from the rest of the program's, but it does not wait for input.
    if (check->runtime->has_own_malloc && (ht_restarted_call(&stop->registers) < 0 || waits_for_lock(stop)))
        return "running, in a program that has its own malloc";
    if (ht_stop_blocks_libc_signals(stop))
        return "inside a signal handler, or starting a thread";
    if (ht_stop_is_in_restartable_sequence(stop, check->target->memory))
        return "inside a restartable sequence";
    if (ht_has_unsaved_state(stop->tid))
        return "using the processor's matrix unit";
    // The walk ends early at code without tables, such as a JIT's. ht_runtime_is_loading covers what lies beyond.
    struct walk walk = {check, stop};
    dwfl_getthread_frames(check->modules, stop->tid, visit_frame, &walk);
    if (!walk.hazard && walk.part == CALLED_LIBC && !(walk.frames && is_harmless_call(&walk)))
        return IN_LIBC;
    return walk.hazard;
}
