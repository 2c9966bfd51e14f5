// The calls that start a program. They put the agent into an environment that has lost it, and take it out of one whose
// program must not have it.
//
// Any of this may run in a child of vfork, so it changes nothing that the parent would need back after a successful
// exec.
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <paths.h>
#include <stdarg.h>

#include "agent/core/system.h"
#include "agent/hooks/parts.h"
#include "agent/loader/next.h"
#include "agent/process/inheritance.h"
#include "agent/stacks/starters.h"
#include "exec/environment.h"

enum function { EXECVE, EXECVEAT, FEXECVE, EXECVPE, POSIX_SPAWN, POSIX_SPAWNP, PIDFD_SPAWN, PIDFD_SPAWNP };

// The arguments of any function in `enum function`, apart from the environment.
struct call {
    enum function function;
    int folder; // AT_FDCWD unless the function takes a descriptor.
    const char *path;
    char *const *arguments;
    int flags;
    int *child;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static bool is_exec(const struct call *call) {
    return call->function <= EXECVPE;
}

static int call_next(const struct call *call, char *const *environment) {
    switch (call->function) {
    case EXECVE:
        return ht_next.execve(call->path, call->arguments, environment);
    case EXECVEAT: // glibc has had a function for it only since 2.34.
        return (int)syscall(SYS_execveat, call->folder, call->path, call->arguments, environment, call->flags);
    case FEXECVE:
        return ht_next.fexecve(call->folder, call->arguments, environment);
    case EXECVPE:
        return ht_next.execvpe(call->path, call->arguments, environment);
    default: {
        ht_spawn_function *const spawners[] = {ht_next.posix_spawn, ht_next.posix_spawnp, ht_next.pidfd_spawn,
                                               ht_next.pidfd_spawnp};
        ht_spawn_function *spawn = spawners[call->function - POSIX_SPAWN];
        return spawn ? spawn(call->child, call->path, call->actions, call->attributes, call->arguments, environment)
                     : ENOSYS;
    }
    }
}

// glibc's private struct __spawn_action, as far as it is needed. It has been so since 2.29, which added these two
// kinds.
enum { CHDIR = 3, FCHDIR = 4 };
struct file_action {
    int kind;
    union {
        const char *path;
        int fd;
        char largest[24];
    };
};

// Opens the folder that the child will be in. Returns AT_FDCWD if that is ours, or another negative number on failure.
static int open_folder_after(const posix_spawn_file_actions_t *actions) {
    int folder = AT_FDCWD;
    for (int i = 0; actions && i < actions->__used; i++) {
        const struct file_action *action = (const struct file_action *)actions->__actions + i;
        if (action->kind != CHDIR && action->kind != FCHDIR)
            continue;
        long next = action->kind == CHDIR ? ht_syscall(SYS_openat, folder, action->path, O_PATH | O_CLOEXEC)
                                          : ht_syscall(SYS_openat, action->fd, ".", O_PATH | O_CLOEXEC);
        if (folder >= 0)
            ht_syscall(SYS_close, folder);
        folder = next < 0 ? -1 : (int)next;
    }
    return folder;
}

static enum ht_executable executable_of(const struct call *call) {
    int saved_errno = errno, opened = open_folder_after(call->actions);
    int folder = opened == AT_FDCWD ? call->folder : opened;
    bool searches = call->function == EXECVPE || call->function == POSIX_SPAWNP || call->function == PIDFD_SPAWNP;
    enum ht_executable kind = searches ? ht_executable_in_path(folder, call->path, ht_environment_value("PATH"))
                                       : ht_executable_at(folder, call->path);
    if (opened >= 0)
        ht_syscall(SYS_close, opened);
    errno = saved_errno;
    return kind;
}

// The process may have changed its user, its root or its mounts. A path without a slash is the loader's to find.
static bool is_out_of_reach(const char *agent, size_t length) {
    if (length > PATH_MAX || !memchr(agent, '/', length))
        return false;
    char *path = __builtin_alloca(length + 1);
    *(char *)mempcpy(path, agent, length) = '\0';
    long result = ht_syscall(SYS_faccessat, AT_FDCWD, path, R_OK);
    return result == -ENOENT || result == -EACCES || result == -ENOTDIR;
}

// The last child of vfork that the thread has had which put itself in a sandbox.
static __thread int sandboxed_child __attribute__((tls_model("initial-exec")));

void ht_exec_note_sandboxed_child(void) {
    sandboxed_child = (int)ht_syscall(SYS_getpid);
}

static bool is_sandboxed(void) {
    return ht_load(ht_is_sandboxed) || (sandboxed_child && sandboxed_child == ht_syscall(SYS_getpid));
}

enum change { LEAVE, PASS_ON, OMIT_AGENT };

static enum change change_for(const struct call *call, char *const *environment) {
    if (is_sandboxed() || !call->path)
        return LEAVE;
    size_t length;
    const char *given_agent = ht_agent_in_list(ht_last_value(environment, HT_PRELOAD_VARIABLE), &length);
    bool applies = ht_inheritance_applies(environment, is_exec(call));
    if (!given_agent && !applies)
        return LEAVE;
    enum ht_executable kind = executable_of(call);
    const char *agent = given_agent ? given_agent : ht_inheritance_agent();
    if (ht_must_omit_agent(kind, call->arguments, environment) ||
        (kind != HT_EXECUTABLE_UNKNOWN && is_out_of_reach(agent, given_agent ? length : strlen(agent))))
        return given_agent ? OMIT_AGENT : LEAVE;
    // Only the agent can hide the entries again.
    return applies && ht_executable_loads_agent(kind) ? PASS_ON : LEAVE;
}

// Room that is too large for the stack. After a child of vfork has used it, it stays until the thread next needs some.
static __thread struct {
    void *start;
    size_t size;
} mapped_room __attribute__((tls_model("initial-exec")));

static void unmap_room(void) {
    if (mapped_room.start)
        ht_syscall(SYS_munmap, mapped_room.start, mapped_room.size);
    mapped_room.start = NULL;
}

static void *map_room(size_t size) {
    unmap_room();
    long start = ht_syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mapped_room.size = size;
    return mapped_room.start = start < 0 ? NULL : (void *)start;
}

// The room lasts until the calling function returns, which must call unmap_room first. NULL on failure.
#define TAKE_ROOM(size) ((size) <= 4 * HT_KIB ? __builtin_alloca(size) : map_room(size))

static int start(const struct call *call, char *const *environment) {
    ht_next_require();
    enum change change = change_for(call, environment);
    // A process that runs another program keeps the starter that it has.
    bool is_new_process = change == PASS_ON && !(is_exec(call) && ht_is_agents_process());
    struct ht_starter starter = is_new_process ? ht_starter_here(NULL) : (struct ht_starter){0};
    if (change == LEAVE || (change == PASS_ON && !starter.node && ht_inheritance_is_in(environment)))
        return call_next(call, environment);
    size_t size =
        change == PASS_ON ? ht_inheritance_environment_bytes(environment) : ht_environment_copy_bytes(environment);
    void *room = TAKE_ROOM(size);
    if (!room)
        return call_next(call, environment);
    int result = call_next(call, change == PASS_ON ? ht_inheritance_environment(environment, starter, room)
                                                   : ht_environment_without_agent(environment, room));
    unmap_room();
    bool was_too_long = (is_exec(call) ? errno : result) == E2BIG;
    return was_too_long && change == PASS_ON ? call_next(call, environment) : result;
}

HT_EXPORT int execve(const char *path, char *const arguments[], char *const environment[]) {
    return start(&(struct call){EXECVE, AT_FDCWD, path, arguments}, environment);
}

HT_EXPORT int execveat(int folder, const char *path, char *const arguments[], char *const environment[], int flags) {
    return start(&(struct call){EXECVEAT, folder, path, arguments, flags}, environment);
}

HT_EXPORT int fexecve(int fd, char *const arguments[], char *const environment[]) {
    return start(&(struct call){FEXECVE, fd, "", arguments}, environment);
}

HT_EXPORT int execvpe(const char *command, char *const arguments[], char *const environment[]) {
    return start(&(struct call){EXECVPE, AT_FDCWD, command, arguments}, environment);
}

HT_EXPORT int execv(const char *path, char *const arguments[]) {
    return execve(path, arguments, environ);
}

HT_EXPORT int execvp(const char *command, char *const arguments[]) {
    return execvpe(command, arguments, environ);
}

// With `has_environment`, that follows the NULL which ends the arguments.
static int start_listed(enum function function, const char *path, const char *first, va_list rest,
                        bool has_environment) {
    size_t count = 0;
    va_list counted;
    va_copy(counted, rest);
    for (const char *argument = first; argument; argument = va_arg(counted, const char *))
        count++;
    va_end(counted);
    char **arguments = (char **)__builtin_alloca((count + 1) * sizeof *arguments);
    arguments[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        arguments[i] = va_arg(rest, char *);
    return start(&(struct call){function, AT_FDCWD, path, arguments},
                 has_environment ? va_arg(rest, char *const *) : environ);
}

#define DEFINE_LISTED(name, function, has_environment)                                                                 \
    HT_EXPORT int name(const char *path, const char *first, ...) {                                                     \
        va_list rest;                                                                                                  \
        va_start(rest, first);                                                                                         \
        int result = start_listed(function, path, first, rest, has_environment);                                       \
        va_end(rest);                                                                                                  \
        return result;                                                                                                 \
    }

DEFINE_LISTED(execl, EXECVE, false)
DEFINE_LISTED(execle, EXECVE, true)
DEFINE_LISTED(execlp, EXECVPE, false)

#define DEFINE_SPAWN(name, function)                                                                                   \
    HT_EXPORT int name(int *child, const char *path, const posix_spawn_file_actions_t *actions,                        \
                       const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[]) {      \
        return start(&(struct call){function, AT_FDCWD, path, arguments, 0, child, actions, attributes}, environment); \
    }

// NOLINTBEGIN(readability-non-const-parameter): the next function writes `child`.
DEFINE_SPAWN(posix_spawn, POSIX_SPAWN)
DEFINE_SPAWN(posix_spawnp, POSIX_SPAWNP)
DEFINE_SPAWN(pidfd_spawn, PIDFD_SPAWN)
DEFINE_SPAWN(pidfd_spawnp, PIDFD_SPAWNP)
// NOLINTEND(readability-non-const-parameter)

// The room for a command that passes the agent on, or 0 if `command` is to run as it is.
static size_t room_for_command(const char *command) {
    const size_t longest_argument = 32 * ht_page_size();
    ht_next_require();
    if (!command || ht_inheritance_is_in(environ) ||
        change_for(&(struct call){POSIX_SPAWN, AT_FDCWD, _PATH_BSHELL}, environ) != PASS_ON)
        return 0;
    size_t size = ht_inheritance_command_bytes(command);
    return size <= longest_argument ? size : 0;
}

HT_EXPORT int system(const char *command) {
    size_t size = room_for_command(command);
    void *room = size ? TAKE_ROOM(size) : NULL;
    int status = ht_next.system(room ? ht_inheritance_command(command, environ, room) : command);
    unmap_room();
    return status;
}

HT_EXPORT FILE *popen(const char *command, const char *mode) {
    size_t size = room_for_command(command);
    void *room = size ? TAKE_ROOM(size) : NULL;
    FILE *stream = ht_next.popen(room ? ht_inheritance_command(command, environ, room) : command, mode);
    unmap_room();
    return stream;
}
