// With LIBRARY, a function whose resolver takes a while. Without, a program that has the loader bind it at its first
// call.
#include <time.h>

#ifdef LIBRARY
static int implementation(void) {
    return 0;
}

__attribute__((used)) static int (*resolve(void))(void) {
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 4;)
        continue;
    return implementation;
}

int bound_late(void) __attribute__((ifunc("resolve")));
#else
int bound_late(void);

__attribute__((noinline)) int call_first(void) {
    return bound_late() + 1;
}

int main(void) {
    return call_first() - 1;
}
#endif
