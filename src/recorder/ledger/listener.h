// Receives the ledgers and the requests of the run's processes. See ledger/handshake.h.
#pragma once

#include <poll.h>

#include "base/error.h"
#include "base/vector.h"
#include "ledger/handshake.h"

struct ht_arrival {
    struct ht_greeting greeting;
    int pid;        // As the recorder sees it.
    int fd;         // The ledger, or -1 if the recorder has run out of descriptors.
    int connection; // Only a snapshot's stays open.
};

typedef HT_VECTOR(struct ht_arrival) ht_arrivals;
typedef HT_VECTOR(struct pollfd) ht_pollfds;

// A process that waits for a reply.
struct ht_client {
    enum ht_request request;
    int pid, connection;
};

struct ht_listener {
    int fd;
    bool is_starved; // The last connection could not be accepted.
    uint64_t token[2];
    HT_VECTOR(int) silent; // Connections that have not sent anything yet, oldest first.
    HT_VECTOR(struct ht_client) clients;
    ht_arrivals snapshots;
};

// Fills in the parts of `settings` that lead to this listener. Call ht_listener_deinit even after a failure.
bool ht_listener_init(struct ht_listener *listener, struct ht_settings *settings, struct ht_error *error);
void ht_listener_deinit(struct ht_listener *listener);

// The two halves of listening. An address belongs to the network namespace in which its socket was made, so whoever
// needs another one puts a socket from there in place of `fd`, and binds it.
int ht_listener_socket(void);
bool ht_listener_bind(const struct ht_listener *listener, const struct ht_settings *settings, struct ht_error *error);

// Takes no more connections. Clients can still be answered.
void ht_listener_close(struct ht_listener *listener);

// Appends the descriptors that become readable when there is more to receive.
void ht_listener_watch(const struct ht_listener *listener, ht_pollfds *fds);

// Never waits, and takes only what came with the run's token. Requests go to `clients`, and ledgers to `arrivals`,
// whose descriptors are then the caller's to close.
void ht_listener_receive(struct ht_listener *listener, ht_arrivals *arrivals);

// `failure` is NULL for success. These close the connections.
void ht_listener_answer_all(struct ht_listener *listener, const struct ht_error *failure);
void ht_send_reply(int connection, struct ht_settings settings, const struct ht_error *failure);
