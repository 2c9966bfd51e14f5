// Whole reads and writes of descriptors. On failure they return false and leave the cause in errno.
#pragma once

#include <sys/stat.h>

#include "base/bytes.h"

bool ht_write_all(int fd, const void *bytes, size_t length);

// Appends to `buffer` until the input ends or `limit` bytes have been added.
bool ht_read_up_to(int fd, ht_buffer *buffer, size_t limit);

// Reads the start of a file under `folder_fd` as text, and returns its length: 0 on failure.
size_t ht_read_text_at(int folder_fd, const char *path, char *text, size_t capacity);

// Makes a private, hidden file in the folder of `path`, to be renamed over it. Returns its descriptor, or -1.
// The caller frees `*temporary` either way.
int ht_create_beside(const char *path, char **temporary);

static inline bool ht_is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

// The name that stands for standard input or output.
static inline bool ht_is_dash(const char *path) {
    return strcmp(path, "-") == 0;
}

bool ht_path_leads_to(const char *path, int fd);

// Where an open file is now, or NULL if it has no name. The caller frees it.
char *ht_present_path(int fd);

// Opens /dev/null, for the recorder alone, on those of the three standard descriptors that are closed.
void ht_reserve_standard_fds(void);

// Closes what was inherited but for standard error, so that others see the end of a pipe when the program closes it.
void ht_drop_inherited_fds(void);
