// What the test programs have in common.
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define PAGE ((size_t)getpagesize())
#define COUNT(array) (sizeof(array) / sizeof *(array))

// A function that a test looks for on the stack.
#define STEP __attribute__((noinline)) static
#define HELPER __attribute__((always_inline, unused)) static inline

#define CHECK(condition) check(condition, #condition, __LINE__)

HELPER void check(bool holds, const char *condition, int line) {
    if (holds)
        return;
    fprintf(stderr, "line %d: not true: %s (%s)\n", line, condition, strerror(errno));
    _exit(99);
}

// Hides a block from the compiler, which would otherwise remove its allocation.
HELPER void *keep(void *block) {
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}

HELPER void *hold(size_t size) {
    return keep(memset(malloc(size), 1, size));
}

HELPER void churn(size_t count, size_t size) {
    for (size_t i = 0; i < count; i++)
        free(keep(malloc(size)));
}

HELPER void *map_anonymous(size_t size) {
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED);
    return start;
}

// Knuth's generator, so that every run asks for the same.
HELPER size_t random_below(uint64_t *state, size_t limit) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (*state >> 33) % limit;
}

HELPER pthread_t start_thread(void *(*body)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, argument) == 0);
    return thread;
}

HELPER void join_thread(pthread_t thread) {
    CHECK(pthread_join(thread, NULL) == 0);
}

HELPER int exit_status_of(pid_t child) {
    int status = 0;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status);
}

HELPER void print_status(pid_t pid) {
    char text[4 * KIB];
    snprintf(text, sizeof text, "/proc/%d/status", pid);
    ssize_t length = read(open(text, O_RDONLY), text, sizeof text);
    printf("%.*s\n", (int)length, text);
}

struct scenario {
    const char *name;
    void (*run)(void);
};

#define SCENARIO(function) {#function, function}

// Defines a main that runs the scenario which the first argument names. `amount` is the second argument.
#define MAIN(...)                                                                                                      \
    int main(int argc, char **argv) {                                                                                  \
        static const struct scenario scenarios[] = {__VA_ARGS__};                                                      \
        return run_scenario(scenarios, COUNT(scenarios), argc, argv);                                                  \
    }

__attribute__((unused)) static size_t amount;

HELPER int run_scenario(const struct scenario *scenarios, size_t count, int argc, char **argv) {
    // Without a buffer, printing allocates nothing.
    setvbuf(stdout, NULL, _IONBF, 0);
    amount = argc > 2 ? strtoul(argv[2], NULL, 10) : 0;
    for (size_t i = 0; argc > 1 && i < count; i++)
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run();
            return 0;
        }
    fputs("no such scenario\n", stderr);
    return 98;
}
