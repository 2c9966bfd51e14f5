// Checks the options of heaptide_start.
#pragma once

#include "api/api.h"

static inline bool ht_options_have_output(const struct heaptide_options *options) {
    return options->path || options->fd > 0;
}

// Gives the settings, with defaults filled in and without a recorder.
enum heaptide_code ht_options_check(const struct heaptide_options *options, struct ht_settings *settings,
                                    struct heaptide_error *error);
