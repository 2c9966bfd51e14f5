#include "recorder/descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/proc_text.h"

void ht_reserve_standard_fds(void) {
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            (void)open("/dev/null", O_RDWR | O_CLOEXEC);
}

void ht_drop_inherited_fds(void) {
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const char *digits = entry->d_name;
        int fd = (int)ht_scan_number(&digits, 10);
        // All of the recorder's own close at exec.
        if (!*digits && fd != STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
            close(fd);
    }
    closedir(folder);
    ht_reserve_standard_fds();
}
