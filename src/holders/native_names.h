// Names the globals and the stack frames that hold native blocks. The elements of one array get one name, and so fold.
#pragma once

#include "holders/graph_reader.h"

// Set `texts` and `root`, and zero the rest.
struct ht_native_names {
    struct ht_dictionary *texts;
    int root;
    struct ht_symbolizer *symbolizer;
    struct ht_map module_numbers;
    HT_VECTOR(struct ht_named_module) modules;
};

void ht_native_names_deinit(struct ht_native_names *names);

// The label comes with a module as its file, and the build id as its name. A global gets its symbol as the name, and a
// frame its function and, where they are known, its source file and line.
void ht_name_native_label(struct ht_native_names *names, struct ht_edge_label *label, uint64_t address);

// From the symbol of a C++ class's name to that name. Both are texts.
uint32_t ht_name_native_class(struct ht_native_names *names, uint32_t symbol);
