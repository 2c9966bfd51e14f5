#include "holders/doubtful_names.h"

#include <ctype.h>

#include "base/file.h"
#include "base/text.h"
#include "symbols/regular_file.h"

#define MOST_SOURCE_BYTES (16 * HT_MIB)

// Leaves the text with a line break before it and a zero byte after it.
static bool read_source(const char *path, int root, ht_buffer *source) {
    struct stat status;
    ht_auto_close int fd = *path && !ht_ends_with(path, ".so") && !ht_ends_with(path, ".pyc")
                               ? ht_open_regular_in(root, path, &status)
                               : -1;
    ht_put_bytes(source, "\n", 1);
    bool is_read = fd >= 0 && ht_read_up_to(fd, source, MOST_SOURCE_BYTES);
    ht_put_bytes(source, "", 1);
    return is_read;
}

static bool ends_a_name(char letter) {
    return (unsigned char)letter < 0x80 && !isalnum((unsigned char)letter) && letter != '_' && letter != '"' &&
           letter != '\'';
}

static bool mentions(const ht_buffer *source, const char *name) {
    for (const char *at = (const char *)source->items + 1; (at = strstr(at, name)); at++)
        if (ends_a_name(at[-1]) && ends_a_name(at[strlen(name)]))
            return true;
    return false;
}

bool ht_is_name_in_source(const char *name, const char *module_file, const char *main_file, int root) {
    ht_auto_vector ht_buffer module = {0};
    ht_auto_vector ht_buffer script = {0};
    return !*name || !read_source(module_file, root, &module) || mentions(&module, name) ||
           (read_source(main_file, root, &script) && mentions(&script, name));
}
