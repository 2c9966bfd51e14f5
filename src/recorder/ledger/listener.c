#include "recorder/ledger/listener.h"

#include <errno.h>
#include <sys/random.h>

// Anybody may connect, so neither silent connections nor a stream of them may hold the recorder up.
enum { MOST_SILENT = 256, MOST_AT_ONCE = 8192 };

int ht_listener_socket(void) {
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

bool ht_listener_bind(const struct ht_listener *listener, const struct ht_settings *settings, struct ht_error *error) {
    struct sockaddr_un address;
    socklen_t length = ht_socket_address(settings, &address);
    return (!bind(listener->fd, (struct sockaddr *)&address, length) && !listen(listener->fd, MOST_AT_ONCE)) ||
           ht_fail_os(error, errno, "cannot listen on a Unix socket");
}

bool ht_listener_init(struct ht_listener *listener, struct ht_settings *settings, struct ht_error *error) {
    uint64_t random[3];
    if (getrandom(random, sizeof random, 0) != sizeof random)
        return ht_fail_os(error, errno, "cannot get random bytes");
    settings->version = HT_LEDGER_VERSION;
    settings->recorder_uid = geteuid();
    settings->socket_id = random[2];
    memcpy(settings->token, random, sizeof settings->token);

    *listener = (struct ht_listener){.fd = ht_listener_socket(), .token = {random[0], random[1]}};
    return listener->fd >= 0 ? ht_listener_bind(listener, settings, error)
                             : ht_fail_os(error, errno, "cannot listen on a Unix socket");
}

void ht_listener_close(struct ht_listener *listener) {
    ht_close_at(&listener->fd);
    ht_vector_each (connection, &listener->silent)
        close(*connection);
    ht_vector_free(&listener->silent);
}

void ht_listener_deinit(struct ht_listener *listener) {
    ht_listener_close(listener);
    ht_vector_each (client, &listener->clients)
        ht_close_at(&client->connection);
    ht_vector_free(&listener->clients);
    ht_vector_each (snapshot, &listener->snapshots) {
        ht_close_at(&snapshot->connection);
        ht_close_at(&snapshot->fd);
    }
    ht_vector_free(&listener->snapshots);
}

void ht_listener_watch(const struct ht_listener *listener, ht_pollfds *fds) {
    if (!listener->is_starved)
        ht_vector_push(fds, (struct pollfd){listener->fd, POLLIN});
    ht_vector_each (connection, &listener->silent)
        ht_vector_push(fds, (struct pollfd){*connection, POLLIN});
}

// Returns false if the connection has sent nothing yet. Otherwise it is closed, or becomes a client's.
static bool receive_from(struct ht_listener *listener, int connection, ht_arrivals *arrivals) {
    struct ht_arrival arrival = {.fd = -1};
    struct ht_greeting_message message;
    ht_greeting_message_init(&message, &arrival.greeting);
    ssize_t length = recvmsg(connection, &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (length < 0 && errno == EAGAIN)
        return false;
    const struct cmsghdr *control = length < 0 ? NULL : CMSG_FIRSTHDR(&message.header);
    if (control && control->cmsg_type == SCM_RIGHTS && control->cmsg_len == CMSG_LEN(sizeof arrival.fd))
        memcpy(&arrival.fd, CMSG_DATA(control), sizeof arrival.fd);

    struct ucred peer;
    socklen_t peer_length = sizeof peer;
    const uint64_t *token = arrival.greeting.token;
    if (length == sizeof arrival.greeting && !((token[0] ^ listener->token[0]) | (token[1] ^ listener->token[1])) &&
        arrival.greeting.version == HT_LEDGER_VERSION &&
        !getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &peer_length)) {
        // Older gVisor answers with the recorder's own credentials.
        arrival.pid = peer.pid == getpid() ? arrival.greeting.pid : peer.pid;
        if (arrival.greeting.request == HT_REQUEST_FOLLOW) {
            ht_vector_push(arrivals, arrival);
            arrival.fd = -1;
        } else if (arrival.greeting.request == HT_REQUEST_SNAPSHOT) {
            arrival.connection = ht_take_fd(&connection);
            ht_vector_push(&listener->snapshots, arrival);
            arrival.fd = -1;
        } else {
            struct ht_client client = {arrival.greeting.request, arrival.pid, ht_take_fd(&connection)};
            ht_vector_push(&listener->clients, client);
        }
    }
    ht_close_at(&arrival.fd);
    ht_close_at(&connection);
    return true;
}

// In the order of connecting, so that the ledgers of one process arrive in the order of its programs.
static void receive_from_silent(struct ht_listener *listener, ht_arrivals *arrivals) {
    for (size_t i = 0; i < listener->silent.count; i++) {
        if (receive_from(listener, listener->silent.items[i], arrivals))
            listener->silent.items[i] = -1;
        else if (listener->silent.count - i > MOST_SILENT)
            ht_close_at(&listener->silent.items[i]);
    }
    ht_vector_keep(connection, &listener->silent, *connection >= 0);
}

void ht_listener_receive(struct ht_listener *listener, ht_arrivals *arrivals) {
    enum { BATCH = 32 };
    int connection = 0;
    for (size_t accepted = 1; connection >= 0 && accepted <= MOST_AT_ONCE; accepted++) {
        connection = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC);
        listener->is_starved = connection < 0 && errno != EAGAIN;
        if (connection >= 0)
            ht_vector_push(&listener->silent, connection);
        if (connection < 0 || accepted % BATCH == 0)
            receive_from_silent(listener, arrivals);
    }
}

void ht_send_reply(int connection, struct ht_settings settings, const struct ht_error *failure) {
    struct ht_reply reply = {.has_failed = failure != NULL, .settings = settings};
    if (failure) {
        reply.os_errno = failure->os_errno;
        memcpy(reply.message, failure->message, strnlen(failure->message, sizeof reply.message - 1));
    }
    send(connection, &reply, sizeof reply, MSG_NOSIGNAL | MSG_DONTWAIT);
    close(connection);
}

void ht_listener_answer_all(struct ht_listener *listener, const struct ht_error *failure) {
    ht_vector_each (client, &listener->clients)
        if (client->connection >= 0)
            ht_send_reply(client->connection, (struct ht_settings){0}, failure);
    listener->clients.count = 0;
}
