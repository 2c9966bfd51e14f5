#include "recorder/resident/mapping.h"

#include "base/proc_text.h"

static const char *next_field(const char *text) {
    text += strcspn(text, " ");
    return text + strspn(text, " ");
}

// "start-end permissions offset device inode name"
struct ht_mapping ht_mapping_parse(const char *line) {
    struct ht_mapping mapping = {.start = ht_scan_number(&line, 16)};
    line += *line == '-';
    mapping.end = ht_scan_number(&line, 16);
    line = next_field(line);
    size_t letters = strcspn(line, " ");
    mapping.is_accessible = strspn(line, "-") < strlen("rwx");
    mapping.is_code = memchr(line, 'x', letters);
    mapping.is_shared = memchr(line, 's', letters);
    line = next_field(line);
    mapping.offset = ht_scan_number(&line, 16);
    mapping.name = next_field(next_field(next_field(line)));
    return mapping;
}
