// A library for ctypes that keeps Python's objects, and gives them native memory.
#include <dlfcn.h>
#include <stdlib.h>

#define PYTHON(name, type) ((type)dlsym(RTLD_DEFAULT, name))

struct handle {
    void *object, *buffer;
};

void *registry;

void keep(void *object) {
    PYTHON("Py_IncRef", void (*)(void *))(object);
    registry = object;
}

void leak(void *object) {
    PYTHON("Py_IncRef", void (*)(void *))(object);
}

// A capsule that owns a buffer and a reference, neither of which the collector can see.
void *wrap(void *object, size_t size) {
    struct handle *handle = malloc(sizeof *handle);
    leak(object);
    *handle = (struct handle){object, calloc(1, size)};
    return PYTHON("PyCapsule_New", void *(*)(void *, const char *, void *))(handle, NULL, NULL);
}
