// Does as its arguments say, in order: load PATH, call FUNCTION SIZE, unload, chdir PATH, rename FROM TO, and wait
// (for a line of input). Prints the address of each function that it calls.
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *library;

static bool call(const char *name, const char *size) {
    void (*function)(size_t) = dlsym(library, name);
    if (function)
        function(strtoul(size, NULL, 10));
    printf("%p\n", function);
    return function;
}

// Returns how many words it used: 0 on failure.
static int obey(char **words) {
    if (strcmp(*words, "load") == 0) {
        library = dlopen(words[1], RTLD_NOW);
        return library ? 2 : 0;
    }
    if (strcmp(*words, "call") == 0)
        return call(words[1], words[2]) ? 3 : 0;
    if (strcmp(*words, "unload") == 0)
        return library && dlclose(library) == 0;
    if (strcmp(*words, "chdir") == 0)
        return chdir(words[1]) == 0 ? 2 : 0;
    if (strcmp(*words, "rename") == 0)
        return rename(words[1], words[2]) == 0 ? 3 : 0;
    return strcmp(*words, "wait") == 0 && getchar() == '\n';
}

int main(int argc, char **argv) {
    for (int next = 1; next < argc;) {
        int used = obey(argv + next);
        if (!used)
            return 1;
        next += used;
    }
    return 0;
}
