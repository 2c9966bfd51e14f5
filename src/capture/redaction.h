// Masks the secrets in a capture that was read. The recorder stores none, but an earlier release's did.
#pragma once

#include "capture/capture.h"
#include "privacy/source_files.h"

// Remembers what has been done to one capture, which may still grow. A zeroed one is ready.
struct ht_redaction {
    ht_buffer is_masked; // For each string.
    struct ht_scripts scripts;
};

// Leaves it ready for another capture.
void ht_redaction_deinit(struct ht_redaction *redaction);

// Masks command lines, source lines and warnings, and drops text that is not from a source file. Ids stay as they are.
// Strings to which nothing refers are left alone.
void ht_redact(struct ht_redaction *redaction, struct ht_capture *capture);

// Makes a capture as --no-source would have recorded it.
void ht_omit_source(struct ht_capture *capture);
