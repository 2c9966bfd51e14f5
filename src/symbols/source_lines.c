#include "symbols/source_lines.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/map.h"
#include "privacy/source_files.h"
#include "symbols/regular_file.h"
#include "symbols/source_text.h"

// SQLite's one source file has 9 MB.
#define MAX_FILE_BYTES (16 * HT_MIB)
#define BUDGET_BYTES (48 * HT_MIB)
// How long it may take to copy a program into place and start it.
#define SETUP_NS (5 * HT_SECOND)
// A process's start is rounded up to a tick, and the clock of files lags by one.
#define CLOCK_SLACK_NS (20 * HT_MILLISECOND)

struct source_file {
    char *path;
    ht_buffer text; // Empty if the file cannot be read.
    ht_ids starts;  // Of the lines found so far.
    enum ht_syntax syntax;
    struct stat status;
    int64_t changed_ns; // The file, or a symbolic link on the way to it. Unlike mtime, no tool can set this back.
    int64_t created_ns; // 0 if the file system does not say.
    uint32_t round;     // In which it was last compared with the disk.
};

struct ht_source_lines {
    HT_VECTOR(struct source_file) files;
    struct ht_map file_ids;
    size_t held_bytes;
    uint32_t round;
    struct ht_map folder_ids;           // Of this round, by a hash of the path.
    HT_VECTOR(int64_t) folder_links_ns; // See latest_link_ns.
    int root;
    struct ht_kept_line line;
};

struct search {
    const struct ht_source_lines *lines;
    const char *path;
};

struct ht_source_lines *ht_source_lines_create(void) {
    struct ht_source_lines *lines = ht_new(struct ht_source_lines, 1);
    lines->root = HT_OWN_ROOT;
    return lines;
}

void ht_source_lines_use_root(struct ht_source_lines *lines, int root) {
    lines->root = root;
}

static void free_file(struct source_file *file) {
    free(file->path);
    ht_vector_free(&file->text);
    ht_vector_free(&file->starts);
}

static void forget_files(struct ht_source_lines *lines) {
    ht_vector_each (file, &lines->files)
        free_file(file);
    ht_vector_free(&lines->files);
    ht_map_free(&lines->file_ids);
    lines->held_bytes = 0;
}

void ht_source_lines_destroy(struct ht_source_lines *lines) {
    if (!lines)
        return;
    forget_files(lines);
    ht_map_free(&lines->folder_ids);
    ht_vector_free(&lines->folder_links_ns);
    free(lines);
}

void ht_source_lines_begin_round(struct ht_source_lines *lines) {
    lines->round++;
    ht_map_free(&lines->folder_ids);
    lines->folder_links_ns.count = 0;
}

// Python and the C compilers also end a line at a carriage return that stands alone.
static void mark_lone_returns(ht_buffer *text) {
    const uint8_t *end = text->items + text->count;
    for (uint8_t *next = memchr(text->items, '\r', text->count); next;
         next = memchr(next + 1, '\r', (size_t)(end - next - 1)))
        if (next + 1 == end || next[1] != '\n')
            *next = '\n';
}

// `flags` may have O_NOFOLLOW.
static bool look_at(int root, const char *path, int flags, struct stat *status) {
    if (root == HT_OWN_ROOT)
        return fstatat(AT_FDCWD, path, status, flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0) == 0;
    ht_auto_close int fd = ht_open_in(root, path, O_PATH | flags);
    return fd >= 0 && fstat(fd, status) == 0;
}

static int64_t link_time_ns(int root, const char *path) {
    struct stat status;
    return look_at(root, path, O_NOFOLLOW, &status) && S_ISLNK(status.st_mode) ? ht_timespec_ns(status.st_ctim) : 0;
}

// A deployment may turn a link such as `current` to a release that is older than the process.
static int64_t latest_link_ns(struct ht_source_lines *lines, const char *path) {
    int64_t latest_ns = link_time_ns(lines->root, path);
    ht_auto_free char *folder = ht_copy_text(path);
    for (char *slash = strrchr(folder, '/'); slash && slash > folder; slash = strrchr(folder, '/')) {
        *slash = '\0';
        uint32_t *id = ht_map_insert(&lines->folder_ids, ht_hash_bytes(folder, (size_t)(slash - folder)));
        *id = *id ? *id : (uint32_t)ht_vector_push(&lines->folder_links_ns, link_time_ns(lines->root, folder)) + 1;
        latest_ns = ht_max(latest_ns, lines->folder_links_ns.items[*id - 1]);
    }
    return latest_ns;
}

// Reads no more than the stated size: the files in /proc state none, and some of them wait.
static struct source_file read_file(struct ht_source_lines *lines, const char *path) {
    struct source_file file = {.path = ht_copy_text(path), .syntax = ht_syntax_of(path)};
    lines->held_bytes += sizeof file + strlen(path);
    ht_auto_close int fd = ht_open_regular_in(lines->root, path, &file.status);
    if (fd < 0 || (uint64_t)file.status.st_size > MAX_FILE_BYTES)
        return file;
    struct statx birth;
    if (!statx(fd, "", AT_EMPTY_PATH, STATX_BTIME, &birth) && birth.stx_mask & STATX_BTIME)
        file.created_ns = ht_timespec_ns((struct timespec){birth.stx_btime.tv_sec, birth.stx_btime.tv_nsec});
    fcntl(fd, F_SETFL, O_NOATIME); // A later recording must not take our read for the program's.
    ht_vector_reserve(&file.text, (size_t)file.status.st_size);
    ht_read_up_to(fd, &file.text, (size_t)file.status.st_size);
    struct stat after;
    file.changed_ns = fstat(fd, &after) ? INT64_MAX : ht_timespec_ns(after.st_ctim);
    int64_t link_ns = latest_link_ns(lines, path);
    file.changed_ns = ht_max(file.changed_ns, link_ns);
    ht_source_to_utf8(&file.text);
    mark_lone_returns(&file.text);
    ht_vector_push(&file.starts, 0);
    lines->held_bytes += file.text.capacity;
    return file;
}

// A file that has only been removed is not outdated: no other can have been loaded in its place.
static bool is_outdated(int root, const struct source_file *file) {
    struct stat now;
    return look_at(root, file->path, 0, &now) && (!ht_is_same_content(&now, &file->status) ||
                                                  ht_timespec_ns(now.st_ctim) != ht_timespec_ns(file->status.st_ctim));
}

static bool has_path(const void *context, uint32_t id) {
    const struct search *search = context;
    return strcmp(search->lines->files.items[id - 1].path, search->path) == 0;
}

static struct source_file *file_at(struct ht_source_lines *lines, const char *path) {
    uint32_t *id = ht_map_insert_by_hash(&lines->file_ids, ht_hash_bytes(path, strlen(path)), has_path,
                                         &(struct search){lines, path});
    if (!*id) {
        *id = (uint32_t)ht_vector_push(&lines->files, read_file(lines, path)) + 1;
    } else if (lines->files.items[*id - 1].round != lines->round &&
               is_outdated(lines->root, &lines->files.items[*id - 1])) {
        free_file(&lines->files.items[*id - 1]);
        lines->files.items[*id - 1] = read_file(lines, path);
    }
    lines->files.items[*id - 1].round = lines->round;
    return &lines->files.items[*id - 1];
}

// Whether the file was made, and not edited, just after `since_ns`.
static bool was_put_in_place(const struct source_file *file, int64_t since_ns) {
    return file->created_ns >= since_ns && file->changed_ns < since_ns + SETUP_NS;
}

// An entry point may copy the program and then exec it. The file's first read then follows at once.
static bool changed_after_load(const struct source_file *file, struct ht_code_age age) {
    if (file->changed_ns <= age.loaded_ns)
        return false;
    int64_t read_ns = ht_timespec_ns(file->status.st_atim);
    return !(age.is_fork_time && was_put_in_place(file, age.loaded_ns - CLOCK_SLACK_NS) && read_ns > file->changed_ns &&
             read_ns < age.loaded_ns + SETUP_NS);
}

// cp and pip write sources and binaries in any order.
static bool changed_after_build(const struct source_file *file, struct ht_code_age age) {
    if (ht_timespec_ns(file->status.st_mtim) <= age.built_ns || strstr(file->path, "-packages/"))
        return false;
    return !was_put_in_place(file, age.built_ns);
}

static void find_starts(struct source_file *file, size_t count) {
    while (file->starts.count && file->starts.count < count) {
        size_t start = file->starts.items[file->starts.count - 1];
        if (start == file->text.count)
            return;
        const uint8_t *end = memchr(file->text.items + start, '\n', file->text.count - start);
        ht_vector_push(&file->starts, (uint32_t)(end ? (size_t)(end + 1 - file->text.items) : file->text.count));
    }
}

const char *ht_source_line(struct ht_source_lines *lines, const char *path, uint32_t line, struct ht_code_age age) {
    if (!line)
        return "";
    if (lines->held_bytes > BUDGET_BYTES)
        forget_files(lines);
    struct source_file *file = file_at(lines, path);
    find_starts(file, (size_t)line + 1);
    if (line >= file->starts.count || changed_after_load(file, age) || changed_after_build(file, age))
        return "";
    uint32_t start = file->starts.items[line - 1];
    lines->line = ht_keep_source_line(file->text.items + start, file->starts.items[line] - start, file->syntax);
    return lines->line.text;
}
