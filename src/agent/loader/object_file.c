#include "agent/loader/object_file.h"

#include <fcntl.h>

#include "agent/core/pages.h"
#include "agent/core/system.h"
#include "agent/loader/objects.h"
#include "base/hash.h"
#include "ledger/ledger.h"

enum { CHUNK_SYMBOLS = 4096, NAME_BYTES = 64, FILTER_BITS = 1 << 18, MOST_SECTIONS = 256 };

struct ht_file_buffers {
    union {
        char bytes[CHUNK_SYMBOLS * sizeof(ElfW(Sym))];
        ElfW(Sym) symbols[CHUNK_SYMBOLS];
    } chunk;
    ElfW(Shdr) sections[MOST_SECTIONS];
    uint8_t filter[FILTER_BITS / 8];
    // Names mostly lie in the order of their symbols, so one read serves many.
    char names[2 * HT_KIB];
    uint64_t names_start, names_end;
};

static size_t read_at(const struct ht_object_file *file, uint64_t offset, void *buffer, size_t size) {
    long length = ht_syscall(SYS_pread64, file->fd, buffer, size, offset);
    return (size_t)ht_max(length, 0);
}

static bool has_bytes(const struct ht_object_file *file, uint64_t offset, const void *expected, size_t size) {
    char *bytes = file->buffers->chunk.bytes;
    return size <= sizeof file->buffers->chunk && read_at(file, offset, bytes, size) == size &&
           memcmp(bytes, expected, size) == 0;
}

// The program headers have the size of each segment, and the notes have the build id.
static bool is_the_loaded_file(const struct ht_object_file *file) {
    const struct ht_object *object = file->object;
    const ElfW(Phdr) *segments = object->segments;
    bool is_same = has_bytes(file, file->header.e_phoff, segments, object->segment_count * sizeof *segments);
    for (const ElfW(Phdr) *segment = segments; is_same && segment < segments + object->segment_count; segment++) {
        uintptr_t address = object->map->l_addr + segment->p_vaddr;
        if (segment->p_type == PT_NOTE && ht_object_holds(object, address) && ht_is_readable(address))
            is_same = has_bytes(file, segment->p_offset, (const void *)address, segment->p_filesz);
    }
    return is_same;
}

bool ht_object_file_open(struct ht_object_file *file, const struct ht_object *object) {
    *file = (struct ht_object_file){object, -1};
    file->buffers = ht_load(ht_is_sandboxed) ? NULL : ht_pages_map_scratch(sizeof *file->buffers);
    if (!file->buffers)
        return false;
    const char *path = ht_object_path(object, file->buffers->chunk.bytes, (size_t)2 * HT_LEDGER_TEXT_BYTES);
    file->fd = ht_syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (read_at(file, 0, &file->header, sizeof file->header) == sizeof file->header && is_the_loaded_file(file)) {
        size_t size = ht_min(file->header.e_shnum, (size_t)MOST_SECTIONS) * sizeof(ElfW(Shdr));
        if (read_at(file, file->header.e_shoff, file->buffers->sections, size) == size)
            return true;
    }
    ht_object_file_close(file);
    return false;
}

void ht_object_file_close(struct ht_object_file *file) {
    if (file->fd >= 0)
        ht_syscall(SYS_close, file->fd);
    ht_pages_unmap_scratch(file->buffers, sizeof *file->buffers);
}

// From the string table that is section `table`.
static void read_name(const struct ht_object_file *file, size_t table, uint32_t index, char name[NAME_BYTES]) {
    struct ht_file_buffers *buffers = file->buffers;
    uint64_t offset = buffers->sections[table % MOST_SECTIONS].sh_offset + index;
    if (offset < buffers->names_start || offset + NAME_BYTES > buffers->names_end) {
        buffers->names_start = offset;
        buffers->names_end = offset + read_at(file, offset, buffers->names, sizeof buffers->names);
    }
    size_t length = ht_min(buffers->names_end - offset, (uint64_t)NAME_BYTES - 1);
    memcpy(name, buffers->names + (offset - buffers->names_start), length);
    name[length] = '\0';
}

static const ElfW(Shdr) *section_named(const struct ht_object_file *file, const char *wanted) {
    for (size_t i = 0; i < ht_min(file->header.e_shnum, (size_t)MOST_SECTIONS); i++) {
        char name[NAME_BYTES];
        read_name(file, file->header.e_shstrndx, file->buffers->sections[i].sh_name, name);
        if (strcmp(name, wanted) == 0)
            return &file->buffers->sections[i];
    }
    return NULL;
}

bool ht_object_file_section(const struct ht_object_file *file, const char *name, uintptr_t *start, uintptr_t *end) {
    const ElfW(Shdr) *section = section_named(file, name);
    for (size_t i = 0; section && i < file->object->segment_count; i++) {
        const ElfW(Phdr) *segment = &file->object->segments[i];
        if (segment->p_type == PT_LOAD && section->sh_size <= segment->p_memsz &&
            section->sh_addr - segment->p_vaddr <= segment->p_memsz - section->sh_size) {
            *start = file->object->map->l_addr + section->sh_addr;
            *end = *start + section->sh_size;
            return true;
        }
    }
    return false;
}

// Reads a chunk of the section from `done` on. Returns its size, or 0 at the end.
static size_t read_chunk(const struct ht_object_file *file, const ElfW(Shdr) *section, uint64_t done) {
    size_t size = section && done < section->sh_size ? ht_min(section->sh_size - done, sizeof file->buffers->chunk) : 0;
    return size && read_at(file, section->sh_offset + done, file->buffers->chunk.bytes, size) == size ? size : 0;
}

// Chunks of text overlap, so that no name is cut in two.
enum { TEXT_STRIDE = sizeof(((struct ht_file_buffers *)NULL)->chunk) - NAME_BYTES };

size_t ht_object_file_search(const struct ht_object_file *file, const char *section, const char *const *texts,
                             size_t count) {
    const ElfW(Shdr) *found = section_named(file, section);
    for (uint64_t done = 0, size; (size = read_chunk(file, found, done)); done += TEXT_STRIDE)
        for (size_t i = 0; i < count; i++)
            if (memmem(file->buffers->chunk.bytes, size, texts[i], strlen(texts[i])))
                return i;
    return count;
}

static size_t filter_bit(uint64_t key) {
    return (ht_hash_word(key) >> 32) % FILTER_BITS;
}

static void add_to_filter(const struct ht_object_file *file, uint64_t key) {
    file->buffers->filter[filter_bit(key) / 8] |= (uint8_t)(1 << filter_bit(key) % 8);
}

// The filter has addresses, or else the offsets of names.
static void each_filtered_function(const struct ht_object_file *file, bool has_names, ht_function_visitor *visit,
                                   void *context) {
    const ElfW(Shdr) *table = section_named(file, ".symtab");
    const ElfW(Sym) *symbols = file->buffers->chunk.symbols;
    for (uint64_t done = 0, size; (size = read_chunk(file, table, done)); done += size) {
        for (size_t i = 0; i < size / sizeof *symbols; i++) {
            const ElfW(Sym) *symbol = &symbols[i];
            uintptr_t address = file->object->map->l_addr + symbol->st_value;
            size_t bit = filter_bit(has_names ? symbol->st_name : address);
            if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF ||
                !(file->buffers->filter[bit / 8] >> bit % 8 & 1))
                continue;
            char name[NAME_BYTES];
            read_name(file, table->sh_link, symbol->st_name, name);
            visit(context, name, address);
        }
    }
}

void ht_object_file_each_function_in(const struct ht_object_file *file, const uintptr_t *slots, size_t slot_count,
                                     ht_function_visitor *visit, void *context) {
    for (size_t i = 0; i < slot_count; i++)
        add_to_filter(file, slots[i]);
    each_filtered_function(file, false, visit, context);
}

void ht_object_file_each_function_named(const struct ht_object_file *file, const char *prefix,
                                        ht_function_visitor *visit, void *context) {
    const ElfW(Shdr) *names = section_named(file, ".strtab");
    const char *bytes = file->buffers->chunk.bytes;
    for (uint64_t done = 0, size; (size = read_chunk(file, names, done)); done += TEXT_STRIDE)
        for (const char *at = bytes; (at = memmem(at, size - (size_t)(at - bytes), prefix, strlen(prefix))); at++)
            add_to_filter(file, done + (size_t)(at - bytes));
    each_filtered_function(file, true, visit, context);
}
