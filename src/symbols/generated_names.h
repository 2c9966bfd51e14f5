// Turns what a runtime calls a piece of generated code into the name that its user wrote. There is no line, since a
// runtime names only the one on which the function starts.
#pragma once

#include "base/compiler.h"

struct ht_generated_name {
    char *function;
    char *file; // A script's path, or the dotted name of a Python module. May be empty.
};

struct ht_generated_name ht_generated_name_of(const char *symbol);
void ht_generated_name_free(struct ht_generated_name *name);
