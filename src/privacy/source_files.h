// Tells source files from settings files. Python runs any text that it is given, under any file's name.
#pragma once

#include "base/map.h"
#include "privacy/mask.h"

// The scripts that were given to Python, by the hashes of their base names. A zeroed one is empty.
struct ht_scripts {
    struct ht_map names;
};

void ht_scripts_note_command(struct ht_scripts *scripts, const char *command);
void ht_scripts_free(struct ht_scripts *scripts);

// Whether the text of a Python frame's line may be kept. A script is source whatever its name. Any other file must be
// named as Python's source is, and the top level of one such as settings.py or gunicorn.conf.py is not source.
bool ht_is_python_source(const struct ht_scripts *scripts, const char *file, const char *function);

// By the ending of the name. Python's syntax, with both kinds of quotes, is the safer guess.
enum ht_syntax ht_syntax_of(const char *file);
