// Tells whose code a frame is, from its names alone, so that the answer is the same on any machine.
#pragma once

#include "base/compiler.h"

// In rising order of interest to the user. A frame has the least of the roles of its file, module and function.
enum ht_role {
    HT_ROLE_PLUMBING = 1, // Allocators, heaptide, and what starts a process or a thread.
    HT_ROLE_INTERPRETER,  // CPython's native code, and the import system.
    HT_ROLE_LIBRARY,
    HT_ROLE_OWN_STRING, // From <string> or <stdin>, which libraries generate too.
    HT_ROLE_OWN_BINARY, // The user's, but without lines.
    HT_ROLE_OWN,
};

// What a native function's name says that it is for.
enum ht_purpose {
    HT_PURPOSE_OTHER = 1,
    HT_PURPOSE_STANDARD,       // Of the standard library of C++ or Rust.
    HT_PURPOSE_LIKELY_WRAPPER, // Named like one. That is believed of a library, and not of the user's own code.
    HT_PURPOSE_WRAPPER,        // It only allocates for its callers, as xmalloc does.
    HT_PURPOSE_ALLOCATOR,      // Of an allocator that is built into a program or a library.
    HT_PURPOSE_POOL,           // No function, but the marker of a pool whose blocks are not seen.
    HT_PURPOSE_TAG,            // The marker of a tag.
    HT_PURPOSE_COLLECTOR,      // The marker of Python's garbage collection.
};

enum ht_purpose ht_purpose_of_native_function(const char *name);

// What to do about the pool that a marker names, or NULL if the marker is of another kind.
const char *ht_advice_on_pool(const char *marker);

enum ht_role ht_role_of_python_file(const char *path);
enum ht_role ht_role_of_native_file(const char *path);
enum ht_role ht_role_of_module(const char *path);
enum ht_role ht_role_of_native_function(const char *name); // A name alone tells only of well-known code.

// The path within site-packages or the standard library, or NULL.
const char *ht_path_within_python(const char *path);

// The folder's name, such as ".venv", of the environment that has this file in its site-packages, or as a command in
// its bin. Otherwise NULL. The caller frees it. A command's path is as it was typed, so whole paths would not compare.
char *ht_environment_of_package(const char *path);
char *ht_environment_of_command(const char *path);

// Whether this names python, python3.14t or the like.
bool ht_is_python_program(const char *path);

// The package of the code in `file` and `module`, either of which may be empty: numpy, json, libsqlite3, a crate, or
// the user's top folder or file under `run_folder`. The caller frees it.
char *ht_package_of(const char *file, const char *module, const char *run_folder);
