#include "symbols/debug_file.h"

#include <elfutils/libdwelf.h>
#include <zlib.h>

#include "base/file.h"
#include "symbols/regular_file.h"

#define DEBUG_ROOT "/usr/lib/debug"

static bool has_checksum(const struct ht_elf_file *file, uint32_t checksum) {
    ht_auto_vector ht_buffer piece = {0};
    uLong sum = 0;
    while (ht_read_up_to(file->fd, &piece, HT_MIB) && piece.count) {
        sum = crc32(sum, piece.items, (uInt)piece.count);
        piece.count = 0;
    }
    return sum == checksum;
}

// `checksum`, if there is one, decides where a build id is lacking.
static bool open_if_matching(struct ht_elf_file *file, int root, const char *path, const char *build_id,
                             const uint32_t *checksum) {
    if (!ht_elf_file_open(file, root, path))
        return false;
    if (*build_id && *file->build_id.text ? strcmp(build_id, file->build_id.text) == 0
                                          : checksum && has_checksum(file, *checksum))
        return true;
    ht_elf_file_close(file);
    return false;
}

// A container's debug files are often installed on the host alone.
static bool open_matching(struct ht_elf_file *file, int root, const char *path, const char *build_id,
                          const uint32_t *checksum) {
    return open_if_matching(file, root, path, build_id, checksum) ||
           (root != HT_OWN_ROOT && open_if_matching(file, HT_OWN_ROOT, path, build_id, checksum));
}

static bool open_by_build_id(struct ht_elf_file *file, int root, const char *build_id) {
    if (strlen(build_id) <= 2)
        return false;
    ht_auto_free char *path = ht_format(DEBUG_ROOT "/.build-id/%.2s/%s.debug", build_id, build_id + 2);
    return open_matching(file, root, path, build_id, NULL);
}

// Links are relative to the file itself, and not to a symbolic link to it.
static char *real_folder_of(const struct ht_elf_file *file) {
    char *folder = file->root == HT_OWN_ROOT ? realpath(file->path, NULL) : NULL;
    if (!folder)
        folder = ht_copy_text(file->path);
    char *slash = strrchr(folder, '/');
    *(slash ? slash : folder) = '\0';
    return folder;
}

static bool open_by_link(struct ht_elf_file *debug, const struct ht_elf_file *module, const char *build_id) {
    static const struct {
        const char *root, *subfolder;
    } folders[] = {{"", ""}, {"", "/.debug"}, {DEBUG_ROOT, ""}};
    GElf_Word checksum;
    const char *name = module->elf ? dwelf_elf_gnu_debuglink(module->elf, &checksum) : NULL;
    if (!name)
        return false;
    ht_auto_free char *folder = real_folder_of(module);
    for (size_t i = 0; i < HT_COUNT(folders); i++) {
        ht_auto_free char *path = ht_format("%s%s%s/%s", folders[i].root, folder, folders[i].subfolder, name);
        if (!open_matching(debug, module->root, path, build_id, &checksum))
            continue;
        // A debug file often has its module's name, and then the first place holds the module.
        if (!ht_is_same_file(&debug->status, &module->status))
            return true;
        ht_elf_file_close(debug);
    }
    return false;
}

bool ht_debug_file_open(struct ht_elf_file *debug, int root, const struct ht_elf_file *module, const char *build_id) {
    return open_by_build_id(debug, root, build_id) || open_by_link(debug, module, build_id);
}

bool ht_debug_file_open_shared(struct ht_elf_file *shared, const struct ht_elf_file *debug) {
    // The section holds a path, a zero, and a build id.
    struct ht_section section;
    if (!ht_elf_file_find_section(debug, ".gnu_debugaltlink", &section))
        return false;
    const Elf_Data *link = elf_rawdata(section.handle, NULL);
    if (!link || !link->d_buf)
        return false;
    const char *name = link->d_buf;
    size_t id_start = strnlen(name, link->d_size) + 1;
    if (id_start >= link->d_size)
        return false;
    struct ht_build_id id = ht_build_id_of_bytes((const uint8_t *)name + id_start, link->d_size - id_start);
    ht_auto_free char *folder = real_folder_of(debug);
    ht_auto_free char *path = ht_format("%s/%s", *name == '/' ? "" : folder, name);
    return open_matching(shared, debug->root, path, id.text, NULL) || open_by_build_id(shared, debug->root, id.text);
}
