// Works out what `heaptide run` is to start, and what to call its capture.
#pragma once

#include "cli/arguments.h"

struct ht_program {
    HT_VECTOR(char *) words; // Ended by NULL. The words themselves are borrowed.
    char name[128];
};

// A module or a .py file gets a Python in front of it. Returns 0 or the status to exit with. The caller frees `words`.
int ht_program_init(struct ht_program *program, const struct ht_arguments *arguments, struct ht_error *error);
