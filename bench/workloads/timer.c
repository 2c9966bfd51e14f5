/* timer FILE COMMAND...: runs the command, and writes its CPU seconds and its peak resident KiB to the file.
 * GNU time gives only hundredths of a second. */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static double seconds(struct timeval time) {
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

int main(int argc, char **argv) {
    if (argc < 3)
        return 2;
    if (!fork()) {
        execvp(argv[2], argv + 2); // NOLINT(clang-analyzer-optin.taint.GenericTaint)
        _exit(127);
    }
    int status = 1;
    struct rusage usage = {0};
    wait3(&status, 0, &usage);
    FILE *file = fopen(argv[1], "w");
    if (!file)
        return 2;
    fprintf(file, "%f %ld\n", seconds(usage.ru_utime) + seconds(usage.ru_stime), usage.ru_maxrss);
    return fclose(file) || status;
}
