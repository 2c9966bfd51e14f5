// heaptide_save_objects: one snapshot, for a recorder of its own.
#include "agent/core/system.h"
#include "agent/hooks/hooks.h"
#include "agent/snapshot/moments.h"
#include "agent/snapshot/python.h"
#include "api/options.h"
#include "api/recorder_process.h"

static void find_python(__attribute__((unused)) void *unused) {
    ht_snapshot_python_find(true);
}

static enum heaptide_code take(const struct ht_settings *settings, struct heaptide_error *error) {
    int refusal = ht_snapshot_here(&(struct ht_snapshot_request){*settings, HT_CAUSE_ASKED});
    if (!refusal)
        return HEAPTIDE_OK;
    return ht_api_fail(error, HEAPTIDE_SYSTEM_ERROR, refusal < HT_REFUSED_SANDBOXED ? refusal : 0,
                       "cannot take a snapshot: %s", ht_refusal_text((uint32_t)refusal));
}

enum heaptide_code heaptide_save_objects(const char *path, struct heaptide_error *error) {
    HT_DEFER(heaptide_save_objects, path, error);
    HT_OUTSIDE_CALL();
    if (!path)
        return ht_api_fail(error, HEAPTIDE_BAD_ARGUMENT, 0, "the path is NULL");
    if (ht_load(ht_is_sandboxed))
        return ht_api_fail(error, HEAPTIDE_BAD_STATE, 0, "cannot take a snapshot: %s",
                           ht_refusal_text(HT_REFUSED_SANDBOXED));
    struct heaptide_options options = {
        .path = path, .overwrite = true, .children = HEAPTIDE_OFF, .level = HEAPTIDE_LEVEL_COUNT};
    struct ht_settings settings;
    enum heaptide_code code = ht_options_check(&options, &settings, error);
    if (code)
        return code;
    ht_hooks_hold_loader_and_call(find_python, NULL);
    code = ht_recorder_process_with(&options, &settings, take, error);
    ht_clones_await();
    return code;
}
