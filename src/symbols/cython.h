// Gives the functions that Cython has translated their own names, files and lines again. A zeroed one is ready.
#pragma once

#include "symbols/module.h"

struct ht_cython {
    HT_VECTOR(struct ht_cython_file) files;
    HT_VECTOR(char *) names; // Made by the last ht_cython_restore.
};

void ht_cython_deinit(struct ht_cython *cython);

// Rewrites the locations of one address in `module`. The texts last until the next call. Cython's own helpers keep
// their names, which start with __pyx_ or __Pyx_.
void ht_cython_restore(struct ht_cython *cython, const struct ht_module *module, ht_locations *locations);
