// The attributes that tell a back end whose profiles these are.
#pragma once

#include "capture/capture.h"
#include "push/pairs.h"

// Takes OTEL_RESOURCE_ATTRIBUTES, then OTEL_SERVICE_NAME, then the labels; the later wins. Each label is KEY=VALUE, or
// with `are_lists` a list like the first variable's. A variable of OpenTelemetry's that is wrong is ignored, and added
// to `warning`.
bool ht_resource_read(ht_pairs *attributes, const ht_texts *labels, bool are_lists, struct ht_error *warning,
                      struct ht_error *error);

// Adds the service's name, its instance and its host, unless the user has.
void ht_resource_complete(ht_pairs *attributes, const struct ht_capture *capture);
