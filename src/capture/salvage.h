// Makes the most of a compact file that was cut short before its commit. See compact.h.
#pragma once

#include "base/error.h"
#include "capture/capture.h"

// The best that some chunks hold.
enum ht_remains { HT_REMAINS_NOTHING, HT_REMAINS_DIGEST, HT_REMAINS_ROWS };

// `chunks` are whole and checked, and are the first of their file.
enum ht_remains ht_remains_in(const ht_buffer *chunks);

// Fills an empty capture from chunks that hold something, and adds a warning that says what is lost.
bool ht_salvage(struct ht_capture *capture, const ht_buffer *chunks, struct ht_error *error);
