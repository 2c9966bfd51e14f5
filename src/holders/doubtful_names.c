#include "holders/doubtful_names.h"

#include <ctype.h>
#include <string.h>

#include "base/file.h"
#include "symbols/regular_file.h"

#define MOST_SOURCE_BYTES (16 * HT_MIB)

static bool ends_a_name(char letter) {
    return (unsigned char)letter < 0x80 && !isalnum((unsigned char)letter) && letter != '_' && letter != '"' &&
           letter != '\'';
}

// As in code for exec.
static bool is_assigned_in_text(const char *name, size_t length) {
    return (name[-1] == '"' || name[-1] == '\'') && name[length] == ' ' && name[length + 1] == '=';
}

// An extension's file has its names too, between zero bytes.
static bool mentions(const char *path, int root, const char *name) {
    struct stat status;
    ht_auto_close int fd = *path ? ht_open_regular_in(root, path, &status) : -1;
    if (fd < 0)
        return false;
    ht_auto_vector ht_buffer source = {0};
    ht_put_bytes(&source, "\n", 1);
    ht_read_up_to(fd, &source, MOST_SOURCE_BYTES);
    ht_put_bytes(&source, "\n", 1);
    size_t length = strlen(name);
    const char *end = (const char *)source.items + source.count - 1;
    for (const char *at = (const char *)source.items + 1; (at = memmem(at, (size_t)(end - at), name, length)); at++)
        if ((ends_a_name(at[-1]) && ends_a_name(at[length])) || is_assigned_in_text(at, length))
            return true;
    return false;
}

bool ht_is_name_in_source(const char *name, const char *module_file, const char *main_file, int root) {
    return !*name || mentions(module_file, root, name) || mentions(main_file, root, name);
}
