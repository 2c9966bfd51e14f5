// Opens two plugins by bare name, which only its own RUNPATH finds. It closes the first before it opens the second,
// which is likely to get the same addresses. With PLUGIN and SIZE defined, this file is one of the plugins.
#include <dlfcn.h>

#include "program.h"

#ifdef PLUGIN
void PLUGIN(void) {
    hold(SIZE * MIB);
}
#else
static void use_plugin(const char *name, const char *symbol) {
    void *library = dlopen(name, RTLD_NOW);
    CHECK(library);
    ((void (*)(void))dlsym(library, symbol))();
    dlclose(library);
    printf("%s ok\n", name);
}

int main(void) {
    use_plugin("libalpha.so", "alpha_hold");
    use_plugin("libgamma.so", "gamma_hold");
    return 0;
}
#endif
