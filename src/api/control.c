// Starting, stopping and flushing.
#include <stdio.h>
#include <sys/auxv.h>

#include "agent/core/attachment.h"
#include "agent/core/system.h"
#include "agent/hooks/hooks.h"
#include "agent/session.h"
#include "agent/time/timers.h"
#include "api/children.h"
#include "api/options.h"
#include "api/recorder_process.h"
#include "api/stats.h"

struct request {
    const struct heaptide_options *options; // NULL to start as the HEAPTIDE_* variables say.
    struct ht_settings settings;
    struct heaptide_error *error;
    enum heaptide_code code;
};

static enum heaptide_code start_held(struct request *request) {
    const struct heaptide_options *options = request->options;
    ht_attachment_clear_away();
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
            ht_recorder_process_cancel(&request->settings);
        return ht_api_fail(request->error, HEAPTIDE_SYSTEM_ERROR, 0,
                           "cannot make heaptide's tables: memory, descriptors or the limit on file size ran out");
    }
    ht_figures_renew();
    ht_hooks_update();
    ht_timers_name_threads();
    if (has_output && (!options || options->children == HEAPTIDE_ON))
        ht_children_join(&request->settings, options);
    return HEAPTIDE_OK;
}

static void start(void *context) {
    struct request *request = context;
    HT_HOLD_SESSION();
    request->code = start_held(request);
}

enum heaptide_code heaptide_start(const struct heaptide_options *given, struct heaptide_error *error) {
    HT_DEFER(heaptide_start, given, error);
    HT_UNCOUNTED();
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
        ht_thread_is_borrowed())
        return;
    HT_UNCOUNTED();
    struct heaptide_error error;
    struct request request = {.error = &error};
    start(&request);
    if (request.code && request.code != HEAPTIDE_BAD_STATE)
        (void)dprintf(2, "heaptide: not recording: %s\n", error.message);
}

static enum heaptide_code require_recording(struct heaptide_error *error) {
    return ht_session.is_recording ? HEAPTIDE_OK
                                   : ht_api_fail(error, HEAPTIDE_BAD_STATE, 0, "heaptide is not recording");
}

static void stop(void *context) {
    struct request *request = context;
    HT_HOLD_SESSION();
    request->code = require_recording(request->error);
    if (!request->code && ht_session.ownership == HT_OWNED_BY_LAUNCHER)
        request->code =
            ht_api_fail(request->error, HEAPTIDE_BAD_STATE, 0,
                        "this recording belongs to the process that started this one, such as `heaptide run`");
    if (request->code)
        return;
    ht_session_stop();
    ht_hooks_update();
    ht_children_leave();
    if (ht_session.ownership == HT_OWNED_WITH_RECORDER)
        request->code = ht_recorder_process_stop(&ht_settings, request->error);
    if (!request->code && ht_agent.is_abandoned)
        request->code = ht_api_fail_abandoned(request->error);
}

enum heaptide_code heaptide_stop(struct heaptide_error *error) {
    HT_DEFER(heaptide_stop, error);
    HT_UNCOUNTED();
    struct request request = {.error = error};
    ht_hooks_hold_loader_and_call(stop, &request);
    return request.code;
}

bool heaptide_active(void) {
    HT_DEFER(heaptide_active);
    return ht_acquire(ht_session.is_recording) && !ht_load(ht_agent.is_abandoned);
}

enum heaptide_code heaptide_flush(struct heaptide_error *error) {
    HT_DEFER(heaptide_flush, error);
    HT_UNCOUNTED();
    HT_HOLD_SESSION();
    enum heaptide_code code = require_recording(error);
    return code || !ht_settings.socket_id ? code : ht_recorder_process_flush(&ht_settings, error);
}

enum heaptide_code heaptide_reset(struct heaptide_error *error) {
    HT_DEFER(heaptide_reset, error);
    HT_UNCOUNTED();
    HT_HOLD_SESSION();
    enum heaptide_code code = require_recording(error);
    if (!code)
        ht_figures_reset();
    return code;
}

void heaptide_set_stacks(bool enabled) {
    HT_DEFER_VOID(heaptide_set_stacks, enabled);
    ht_store(ht_stacks_are_off, !enabled);
}

bool heaptide_stacks_enabled(void) {
    HT_DEFER(heaptide_stacks_enabled);
    return !ht_load(ht_stacks_are_off);
}
