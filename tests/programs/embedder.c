// Loads the Python library that its first argument names, long after starting, and gives it the other arguments.
#include <dlfcn.h>

#include "program.h"

int main(int argc, char **argv) {
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
    CHECK(library);
    return ((int (*)(int, char **))dlsym(library, "Py_BytesMain"))(argc - 2, argv + 2);
}
