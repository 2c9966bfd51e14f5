// Starting, stopping and flushing.
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "agent/core/attachment.h"
#include "agent/core/system.h"
#include "agent/hooks/hooks.h"
#include "agent/process/inheritance.h"
#include "agent/session.h"
#include "agent/snapshot/moments.h"
#include "agent/time/timers.h"
#include "api/options.h"
#include "api/recorder_process.h"

// What the environment was before it was changed so that the programs that this one starts are recorded too.
static struct {
    bool are_joining, has_set_preload;
    char *old_preload, *old_settings;
} children;

// With libc's own functions, since the program may have replaced them with ones that are not ready yet, as bash does.
static void set_variable(const char *name, const char *value) {
    const struct link_map *libc = ht_libc_from(_r_debug.r_map);
    int (*set)(const char *, const char *, int) = ht_address_in(libc, "setenv");
    int (*unset)(const char *) = ht_address_in(libc, "unsetenv");
    if (value && set)
        set(name, value, true);
    else if (unset)
        unset(name);
}

static char *copy_of_variable(const char *name) {
    const char *value = ht_environment_value(name);
    return value ? strdup(value) : NULL;
}

static bool put_library_before(const char *others) {
    char *library = ht_path_beside_library("libheaptide.so"), *list;
    // LD_PRELOAD has no quoting.
    bool has_list = library && !strpbrk(library, " :$") && !access(library, R_OK) &&
                    asprintf(&list, "%s%s%s", library, others ? ":" : "", others ? others : "") >= 0;
    if (has_list) {
        set_variable("LD_PRELOAD", list);
        free(list);
    }
    free(library);
    return has_list;
}

// Without `preloads`, only programs that load the library anyway will join.
static void pass_on_to_children(const struct ht_settings *settings, bool preloads) {
    char text[HT_SETTINGS_TEXT_BYTES];
    children.are_joining = true;
    children.old_settings = copy_of_variable(HT_SETTINGS_VARIABLE);
    children.old_preload = copy_of_variable("LD_PRELOAD");
    ht_settings_format(settings, text);
    set_variable(HT_SETTINGS_VARIABLE, text);
    children.has_set_preload = preloads && put_library_before(children.old_preload);
    ht_inheritance_offer(settings);
}

static void restore_environment(void) {
    if (!children.are_joining)
        return;
    ht_inheritance_withdraw();
    set_variable(HT_SETTINGS_VARIABLE, children.old_settings);
    if (children.has_set_preload)
        set_variable("LD_PRELOAD", children.old_preload);
    free(children.old_preload);
    free(children.old_settings);
    children.are_joining = false;
}

struct request {
    const struct heaptide_options *options; // NULL to start as the HEAPTIDE_* variables say.
    struct ht_settings settings;
    struct heaptide_error *error;
    enum heaptide_code code;
};

static enum heaptide_code start_held(struct request *request) {
    const struct heaptide_options *options = request->options;
    ht_session_stop_if_orphaned();
    if (ht_agent.is_abandoned)
        return ht_api_fail_abandoned(request->error);
    if (ht_session.is_recording)
        return ht_api_fail(request->error, HEAPTIDE_BAD_STATE, 0, "heaptide is already recording%s",
                           ht_session.ownership == HT_OWNED_BY_LAUNCHER ? " this process, for the one that started it"
                                                                        : "");
    bool has_output = !options || ht_options_have_output(options);
    enum heaptide_code code =
        has_output ? ht_recorder_process_start(options, &request->settings, request->error) : HEAPTIDE_OK;
    if (code)
        return code;
    if (options && options->stacks)
        ht_store(ht_stacks_are_off, options->stacks == HEAPTIDE_OFF);
    if (!ht_session_start(&request->settings, has_output ? HT_OWNED_WITH_RECORDER : HT_OWNED_BY_PROGRAM,
                          options ? options->reservoir : 0, 0)) {
        if (has_output)
            ht_recorder_process_ask(&request->settings, HT_REQUEST_CANCEL, NULL);
        return ht_api_fail(request->error, HEAPTIDE_SYSTEM_ERROR, 0,
                           "cannot make heaptide's tables: memory, descriptors or the limit on file size ran out");
    }
    ht_hooks_update();
    ht_timers_name_threads();
    if (has_output && (!options || options->children == HEAPTIDE_ON))
        pass_on_to_children(&request->settings, options);
    return HEAPTIDE_OK;
}

static void start(void *context) {
    struct request *request = context;
    HT_HOLD_SESSION();
    request->code = start_held(request);
}

enum heaptide_code heaptide_start(const struct heaptide_options *given, struct heaptide_error *error) {
    HT_DEFER(heaptide_start, given, error);
    HT_OUTSIDE_CALL();
    struct heaptide_options options;
    struct request request = {&options, .error = error, ht_api_copy_in(&options, sizeof options, given, error)};
    if (!request.code)
        request.code = ht_options_check(&options, &request.settings, error);
    if (!request.code)
        ht_hooks_hold_loader_and_call(start, &request);
    return request.code;
}

__attribute__((constructor(103))) static void start_if_output_is_named(void) {
    const char *output = ht_environment_value("HEAPTIDE_OUTPUT");
    if (!output || !*output || ht_environment_value(HT_SETTINGS_VARIABLE) || ht_other_agent() || getauxval(AT_SECURE) ||
        ht_thread_is_injected())
        return;
    HT_OUTSIDE_CALL();
    struct heaptide_error error;
    struct request request = {.error = &error};
    start(&request);
    if (request.code && request.code != HEAPTIDE_BAD_STATE)
        (void)dprintf(2, "heaptide: not recording: %s\n", error.message);
}

static void stop(void *context) {
    struct request *request = context;
    HT_HOLD_SESSION();
    request->code = ht_api_require_recording(request->error);
    if (!request->code && ht_session.ownership == HT_OWNED_BY_LAUNCHER)
        request->code =
            ht_api_fail(request->error, HEAPTIDE_BAD_STATE, 0,
                        "this recording belongs to the process that started this one, such as `heaptide run`");
    if (request->code)
        return;
    ht_session_stop();
    ht_hooks_update();
    restore_environment();
    if (ht_session.ownership == HT_OWNED_WITH_RECORDER)
        request->code = ht_recorder_process_ask(&ht_settings, HT_REQUEST_STOP, request->error);
    if (!request->code && ht_agent.is_abandoned)
        request->code = ht_api_fail_abandoned(request->error);
}

enum heaptide_code heaptide_stop(struct heaptide_error *error) {
    HT_DEFER(heaptide_stop, error);
    HT_OUTSIDE_CALL();
    struct request request = {.error = error};
    // Before any lock is held, since it may wait for the GIL.
    if (ht_acquire(ht_session.is_recording) && ht_settings.takes_snapshots &&
        ht_session.ownership != HT_OWNED_BY_LAUNCHER)
        ht_snapshot_here(&(struct ht_snapshot_request){ht_settings, HT_CAUSE_END});
    ht_hooks_hold_loader_and_call(stop, &request);
    if (!request.code)
        ht_clones_await();
    return request.code;
}

bool heaptide_active(void) {
    HT_DEFER(heaptide_active);
    // Acquire, with the release in ht_session_start.
    return ht_acquire(ht_session.is_recording) && !ht_load(ht_agent.is_abandoned);
}

enum heaptide_code heaptide_flush(struct heaptide_error *error) {
    HT_DEFER(heaptide_flush, error);
    HT_OUTSIDE_CALL();
    HT_HOLD_SESSION();
    enum heaptide_code code = ht_api_require_recording(error);
    return code || !ht_settings.socket_id ? code : ht_recorder_process_ask(&ht_settings, HT_REQUEST_FLUSH, error);
}

void heaptide_set_stacks(bool enabled) {
    HT_DEFER(heaptide_set_stacks, enabled);
    ht_store(ht_stacks_are_off, !enabled);
}

bool heaptide_stacks_enabled(void) {
    HT_DEFER(heaptide_stacks_enabled);
    return !ht_load(ht_stacks_are_off);
}
