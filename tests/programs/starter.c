// starter FUNCTION PROGRAM [ENTRY...]: starts a program by one of libc's functions, and exits with its status.
// The entries are its whole environment; without any it inherits one. The exec functions are called after vfork.
#include <libgen.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "program.h"

static const char *function;
static char *path, *arguments[2], **given;

static bool is(const char *name) {
    return strcmp(function, name) == 0;
}

static bool forbid_opening_files(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), // The number of the call.
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
           !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(filter), filter});
}

static int by_exec(void) {
    int fd = open(path, O_PATH);
    pid_t child = vfork();
    // NOLINTBEGIN(clang-analyzer-unix.Vfork): launchers call more than exec there too.
    if (child == 0) {
        if (is("execve") || (is("exec_without_opening_files") && forbid_opening_files()))
            execve(path, arguments, given);
        if (is("execveat"))
            execveat(fd, "", arguments, given, AT_EMPTY_PATH);
        if (is("fexecve"))
            fexecve(fd, arguments, given);
        if (is("execle"))
            execle(path, arguments[0], NULL, given);
        if (is("execv"))
            execv(path, arguments);
        if (is("execl"))
            execl(path, arguments[0], NULL);
        if (is("execvpe"))
            execvpe(arguments[0], arguments, given);
        if (is("execvp"))
            execvp(arguments[0], arguments);
        if (is("execlp"))
            execlp(arguments[0], arguments[0], NULL);
        if (is("exec_by_system_call"))
            syscall(SYS_execve, path, arguments, given);
        _exit(127);
    }
    // NOLINTEND(clang-analyzer-unix.Vfork)
    return exit_status_of(child);
}

static int by_spawn(void) {
    pid_t child = 0;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addclose(&actions, 99);
    if (is("posix_spawn_after_chdir"))
        posix_spawn_file_actions_addchdir_np(&actions, dirname(strdup(path)));
    if (is("posix_spawn_after_fchdir"))
        posix_spawn_file_actions_addfchdir_np(&actions, open(dirname(strdup(path)), O_RDONLY));
    const char *name = is("posix_spawn") ? path : arguments[0];
    CHECK((is("posix_spawnp") ? posix_spawnp : posix_spawn)(&child, name, &actions, NULL, arguments, given) == 0);
    return exit_status_of(child);
}

static int by_shell(void) {
    char command[4 * KIB];
    snprintf(command, sizeof command, "test \"$0 $#\" = 'sh 0' && exec '%s'", path);
    int status = is("system") ? system(command) : 0;
    if (is("popen")) {
        FILE *output = popen(command, "r");
        CHECK(output);
        for (int letter; (letter = getc(output)) != EOF;)
            putchar(letter);
        status = pclose(output);
    }
    return WEXITSTATUS(status);
}

int main(int argc, char **argv) {
    CHECK(argc > 2);
    function = argv[1];
    path = argv[2];
    arguments[0] = strrchr(path, '/') + 1;
    environ = given = argc > 3 ? argv + 3 : environ;
    if (strstr(function, "exec"))
        return by_exec();
    return strstr(function, "spawn") ? by_spawn() : by_shell();
}
