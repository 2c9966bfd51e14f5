// Restores a capture from its file. Any prefix of a capture opens, and is then not `complete`.
#pragma once

#include "base/error.h"
#include "capture/capture.h"

// Each initialises `capture`, and on failure leaves nothing to free. The path "-" is standard input.
bool ht_capture_open(struct ht_capture *capture, const char *path, struct ht_error *error);
bool ht_capture_parse(struct ht_capture *capture, const uint8_t *bytes, size_t length, struct ht_error *error);
