// Where profiles go and how, from --push and the OTEL_EXPORTER_OTLP_* variables.
// The URL and the headers may hold secrets. No message may quote them, or anything that might echo them.
#pragma once

#include "push/pairs.h"

struct ht_push_target {
    char *url;
    char *name; // The scheme, host and port alone: fit to show.
    bool is_loopback;
    bool has_secrets; // Headers other than the tenant's, or a user or a query in the URL.
    ht_pairs headers;
    const char *authority_file, *certificate_file, *key_file; // NULL if not given.
    uint64_t timeout_ms;                                      // 0 for none.
    bool compresses;
};

// A NULL `url` takes the variables' endpoint. A variable that only tunes the requests is ignored if it is not
// understood, and added to `warning`. Call ht_push_target_deinit even after a failure.
bool ht_push_target_init(struct ht_push_target *target, const char *url, struct ht_error *warning,
                         struct ht_error *error);
void ht_push_target_deinit(struct ht_push_target *target);
