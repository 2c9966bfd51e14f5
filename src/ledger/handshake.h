// How a process learns of its recorder, and how it hands over its ledger.
//
// The launcher puts the settings in one environment variable. Each process connects to the abstract Unix socket that
// they name, sends a greeting with the ledger's descriptor, and closes the connection without waiting for a reply.
//
// The agent holds flock() on the ledger through its mapping alone. The lock therefore ends exactly when the program's
// address space does, at exit or at exec, which tells the recorder that the ledger is final.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "base/proc_text.h"
#include "ledger/ledger.h"

#define HT_SETTINGS_VARIABLE "HEAPTIDE_RECORDER"
#define HT_INHERITED_VARIABLE "HEAPTIDE_INHERITED" // See agent/process/inheritance.h.
#define HT_MAX_DEPTH 4096
#define HT_MAX_CPU_RATE 1000

enum ht_native_frames { HT_NATIVE_NEVER, HT_NATIVE_WITHOUT_PYTHON, HT_NATIVE_ALWAYS };

// The variable holds these words in order, in hexadecimal, each followed by a dot.
struct ht_settings {
    uint64_t version;
    uint64_t socket_id;
    uint64_t token[2];
    uint64_t recorder_uid;
    uint64_t only_pid; // 0 to record every descendant.
    uint64_t level;
    uint64_t sample_bytes;
    uint64_t track_above_bytes;
    uint64_t seed; // 0 for a random one.
    uint64_t native_frames;
    uint64_t depth;
    uint64_t max_ledger_bytes;
    uint64_t logs_events;
    uint64_t cpu_rate; // 0 to sample no time.
    uint64_t samples_waits, skips_memory;
    uint64_t takes_snapshots;
    uint64_t known_filters; // How many seccomp filters a process may be under and still clone itself.
};

enum { HT_SETTINGS_WORDS = sizeof(struct ht_settings) / 8, HT_SETTINGS_TEXT_BYTES = HT_SETTINGS_WORDS * 17 + 1 };

// Any request but the first comes without a descriptor, and its sender waits for a struct ht_reply.
enum ht_request {
    HT_REQUEST_FOLLOW,   // Here is my ledger.
    HT_REQUEST_FLUSH,    // Bring the capture up to date, names included.
    HT_REQUEST_STOP,     // Finish the capture. Only from the process that started the recorder; otherwise a flush.
    HT_REQUEST_CANCEL,   // The same after a start that has failed. The capture's file is removed.
    HT_REQUEST_SNAPSHOT, // With a descriptor, and without a reply: see snapshot.h.
};

// Also what `heaptide serve` sends on descriptor HT_SERVE_REPLY_FD, a packet socket, once it listens or has failed.
struct ht_reply {
    uint32_t has_failed;
    int32_t os_errno;
    struct ht_settings settings; // From `heaptide serve` only.
    char message[1024];
};

// The library starts its own recorder as `heaptide serve --for PID [--to-fd] [RECORD OPTIONS]`.
enum { HT_SERVE_REPLY_FD = 3, HT_SERVE_OUTPUT_FD = 4 };

// The Python stack that started a process. It is all zeros if there was none.
struct ht_starter {
    uint64_t ledger_id;           // The ledger that has these nodes.
    uint32_t node, thread_origin; // The second is the stack that started the starter's own thread, or 0.
};

struct ht_greeting {
    uint64_t token[2];
    uint64_t start_ticks; // From /proc/self/stat. With the pid, it names a process across exec.
    int64_t time_ns;
    int32_t pid, parent_pid; // As the process sees them.
    uint32_t version;
    uint32_t request; // enum ht_request
    uint32_t unused;
    uint32_t forked;    // The ledger of a forked child, rather than of a new program.
    uint64_t ledger_id; // Different for every ledger.
    struct ht_starter starter;
};

static inline void ht_settings_format(const struct ht_settings *settings, char text[HT_SETTINGS_TEXT_BYTES]) {
    uint64_t words[HT_SETTINGS_WORDS];
    memcpy(words, settings, sizeof words);
    for (size_t i = 0; i < HT_SETTINGS_WORDS; i++) {
        text = ht_put_number(text, words[i], 16);
        *text++ = '.';
    }
    *text = '\0';
}

static inline bool ht_settings_parse(struct ht_settings *settings, const char *text) {
    uint64_t words[HT_SETTINGS_WORDS];
    for (size_t i = 0; i < HT_SETTINGS_WORDS; i++) {
        words[i] = ht_scan_number(&text, 16);
        if (*text++ != '.')
            return false;
    }
    memcpy(settings, words, sizeof words);
    return settings->version == HT_LEDGER_VERSION && settings->level >= HT_LEVEL_SAMPLE &&
           settings->level <= HT_LEVEL_COUNT && settings->sample_bytes && settings->depth &&
           settings->depth <= HT_MAX_DEPTH && settings->cpu_rate <= HT_MAX_CPU_RATE &&
           settings->max_ledger_bytes >= HT_LEDGER_MIN_BYTES && settings->max_ledger_bytes <= HT_LEDGER_MAX_BYTES;
}

// Returns the length of the address.
static inline socklen_t ht_socket_address(const struct ht_settings *settings, struct sockaddr_un *address) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX, .sun_path = "\0heaptide-"};
    const char *end = ht_put_number(address->sun_path + sizeof "heaptide-", settings->socket_id, 16);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + (size_t)(end - address->sun_path));
}

// A message that carries a greeting and one descriptor.
struct ht_greeting_message {
    struct msghdr header;
    struct iovec body;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static inline void ht_greeting_message_init(struct ht_greeting_message *message, struct ht_greeting *greeting) {
    *message = (struct ht_greeting_message){
        .header = {.msg_iov = &message->body,
                   .msg_iovlen = 1,
                   .msg_control = message->control,
                   .msg_controllen = CMSG_LEN(sizeof(int))},
        .body = {greeting, sizeof *greeting},
    };
}
