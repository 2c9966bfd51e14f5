// Turns CPython's strings into the graph's texts and labels, and decides which of them are names rather than data.
//
// A program can make an attribute of any string, with setattr or through `__dict__`. So an attribute is named only if
// code mentions the name, or the compiler is known to have made the string. Where CPython does not tell, a
// module's global or a class's attribute that is interned is doubtful, since the code that set it has usually gone. It
// is named if IPython's cells have it, or the recorder finds it in the source.
#pragma once

#include "agent/objects/graph.h"

// How an object's own references are to be read, which depends on how it was reached.
enum ht_role {
    HT_ROLE_PLAIN,
    HT_ROLE_ATTRIBUTES,    // An instance's dict.
    HT_ROLE_GLOBALS,       // A module's or a class's dict.
    HT_ROLE_DEFAULTS,      // A function's dict of defaults.
    HT_ROLE_THREAD_LOCALS, // A dict of each thread's attributes.
    HT_ROLE_BOOKKEEPING,   // Its references are incidental.
    HT_ROLE_SPOKEN_FOR,    // Its references are given as its owner's.
    HT_ROLE_COUNT
};

struct ht_reference {
    uint32_t label;
    uint8_t role; // enum ht_role, of the target.

    // Such a reference counts only if nothing else holds its target. No programmer would say that an instance holds its
    // class, or a function its module's globals.
    bool is_incidental;
};

// The labels that have no fields, by their kind.
extern HT_HIDDEN uint32_t ht_bare_labels[HT_LABEL_KIND_LIMIT];

void ht_names_start(void);

// All code must have been shown before the first call of ht_name_reference. It takes in the code nested in it.
void ht_names_add_code(const void *code);

// For IPython's namespace, likewise before that call.
void ht_names_add_cells(const void *globals);

// Both are texts. All modules must have been shown before the first call of ht_file_of_globals.
void ht_names_add_module(uint32_t name, uint32_t file);

// The file of the module that a module's or a class's dict belongs to, or 0.
uint32_t ht_file_of_globals(const void *dict);

// IPython keeps each result under several names. From now on `Out` is the one that holds it.
void ht_names_prefer_ipython_out(void);

// 0 unless the object is a string. For a string that is known to be no data.
uint32_t ht_string_text(const void *string);

uint32_t ht_named_label(enum ht_graph_label kind, const char *name);

// The reference from a dict of attributes, globals or defaults to its value for this key.
// `file` is from ht_file_of_globals, or 0.
struct ht_reference ht_name_reference(const void *key, enum ht_role role, uint32_t file);

// The label of a context variable's value.
uint32_t ht_context_label(const void *variable);
