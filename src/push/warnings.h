// A tick gives the user one warning, so several are joined in one line.
#pragma once

#include "base/error.h"

// `warning` may be empty.
static inline void ht_warn_also(struct ht_error *warning, const char *words) {
    const struct ht_error earlier = *warning;
    ht_fail(warning, "%s%s%s", earlier.message, *earlier.message ? ". " : "", words);
}

// OpenTelemetry's variables are often set for a whole machine, and for other programs. Its specification has a value
// that is not understood reported and ignored.
static inline void ht_warn_of_variable(struct ht_error *warning, const char *name, struct ht_error *cause) {
    ht_fail_while(cause, "%s is ignored", name);
    ht_warn_also(warning, cause->message);
}
