#include "recorder/launch/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>

#include "base/memory.h"
#include "exec/environment.h"
#include "recorder/launch/preload.h"

// systemd says with these whom its sockets and its watchdog are meant for, and it knows only the recorder.
static void take_over_from_parent(void) {
    static const char *const names[] = {"LISTEN_PID", "WATCHDOG_PID"};
    ht_auto_free char *parent = ht_format("%d", getppid()), *own = ht_format("%d", getpid());
    for (size_t i = 0; i < HT_COUNT(names); i++) {
        const char *value = getenv(names[i]);
        if (value && strcmp(value, parent) == 0)
            setenv(names[i], own, true);
    }
}

// `preload` is NULL for a program that must not have the agent.
__attribute__((noreturn)) static void become_command(int fd, char *const *command, const struct ht_settings *settings,
                                                     const char *preload, const struct ht_relay *relay) {
    char text[HT_SETTINGS_TEXT_BYTES], go;
    ht_settings_format(settings, text);
    take_over_from_parent();
    bool is_ready =
        !preload || (!setenv(HT_SETTINGS_VARIABLE, text, true) && !setenv(HT_PRELOAD_VARIABLE, preload, true));
    if (recv(fd, &go, sizeof go, 0) == sizeof go) {
        ht_relay_restore(relay);
        if (is_ready)
            execvp(command[0], command);
        send(fd, &errno, sizeof errno, MSG_NOSIGNAL);
    }
    _exit(EXIT_FAILURE);
}

bool ht_spawn_prepare(struct ht_spawn *spawn, char *const *command, struct ht_settings settings, bool is_alone,
                      const struct ht_relay *relay, struct ht_error *error) {
    ht_auto_free char *preload = ht_preload_list(error);
    if (!preload)
        return false;
    enum ht_executable executable = ht_executable_in_path(AT_FDCWD, command[0], getenv("PATH"));
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return ht_fail_os(error, errno, "cannot start a process");
    ht_auto_close int ours = ends[0], theirs = ends[1];
    int pid = fork();
    if (pid < 0)
        return ht_fail_os(error, errno, "cannot start a process");
    if (!pid) {
        close(ours);
        settings.only_pid = is_alone ? (uint64_t)getpid() : 0;
        become_command(theirs, command, &settings, ht_must_omit_agent(executable, command, environ) ? NULL : preload,
                       relay);
    }
    *spawn = (struct ht_spawn){pid, ht_take_fd(&ours), executable};
    return true;
}

int ht_spawn_execute(struct ht_spawn *spawn) {
    int failure = 0;
    if (send(spawn->fd, "", 1, MSG_NOSIGNAL) == 1 && recv(spawn->fd, &failure, sizeof failure, MSG_WAITALL) > 0)
        ht_spawn_cancel(spawn);
    ht_close_at(&spawn->fd);
    return failure;
}

void ht_spawn_cancel(struct ht_spawn *spawn) {
    ht_close_at(&spawn->fd);
    kill(spawn->pid, SIGKILL);
    waitpid(spawn->pid, NULL, 0);
}
