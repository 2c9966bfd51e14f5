#include "push/http.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <dlfcn.h>

#include "base/clock.h"

enum { MOST_BODY_BYTES = 64 << 10, POLL_EVERY_MS = 50, MOST_RETRY_AFTER_S = 24 * 3600 };

// All are in libcurl 7.28.
// clang-format off
#define EACH_FUNCTION(DO)                                                                                              \
    DO(global_init) DO(getdate) DO(slist_append) DO(slist_free_all)                                                    \
    DO(easy_init) DO(easy_setopt) DO(easy_getinfo) DO(easy_strerror) DO(easy_cleanup)                                  \
    DO(multi_init) DO(multi_add_handle) DO(multi_perform) DO(multi_wait) DO(multi_info_read) DO(multi_remove_handle)   \
    DO(multi_cleanup)
// clang-format on

static struct {
#define DECLARE(name) __typeof__(curl_##name) *name; // NOLINT(bugprone-macro-parentheses)
    EACH_FUNCTION(DECLARE)
} curl;

bool ht_http_load(struct ht_error *error) {
    static const struct {
        const char *name;
        void *place;
    } functions[] = {
#define LIST(name) {"curl_" #name, (void *)&curl.name},
        EACH_FUNCTION(LIST)};
    void *library = dlopen("libcurl.so.4", RTLD_LAZY);
    library = library ? library : dlopen("libcurl-gnutls.so.4", RTLD_LAZY);
    if (!library)
        return ht_fail(error, "pushing needs libcurl.so.4, which cannot be loaded; install libcurl4 or libcurl");
    for (size_t i = 0; i < HT_COUNT(functions); i++) {
        void *function = dlsym(library, functions[i].name);
        if (!function)
            return ht_fail(error, "pushing needs a later libcurl: this one has no %s", functions[i].name);
        memcpy(functions[i].place, (void *)&function, sizeof function);
    }
    return !curl.global_init(CURL_GLOBAL_DEFAULT) || ht_fail(error, "libcurl could not be started");
}

struct ht_http {
    CURL *easy;
    CURLM *multi; // Keeps the connection.
    struct curl_slist *headers;
    struct ht_http_reply reply;
};

static size_t take_body(const char *bytes, size_t size, size_t count, void *context) {
    ht_buffer *body = &((struct ht_http *)context)->reply.body;
    ht_put_bytes(body, bytes, ht_min(size * count, MOST_BODY_BYTES - body->count));
    return size * count;
}

// Retry-After is a number of seconds, or a date.
static size_t take_header(const char *bytes, size_t size, size_t count, void *context) {
    static const char name[] = "Retry-After:";
    ht_auto_free char *line = ht_format("%.*s", (int)ht_min(size * count, 100), bytes);
    if (strncasecmp(line, name, strlen(name)) == 0) {
        char *value = line + strlen(name), *end;
        int64_t seconds = strtoll(value, &end, 10);
        if (end[strspn(end, " \t\r\n")])
            seconds = curl.getdate(value, NULL) - time(NULL);
        ((struct ht_http *)context)->reply.retry_after_ns = ht_min(ht_max(seconds, 0), MOST_RETRY_AFTER_S) * HT_SECOND;
    }
    return size * count;
}

static void add_header(struct ht_http *http, const char *name, const char *value) {
    // To libcurl, an empty value after a colon means no such header.
    ht_auto_free char *line = value && !*value ? ht_format("%s;", name) : ht_format("%s: %s", name, value ? value : "");
    http->headers = curl.slist_append(http->headers, line);
}

struct ht_http *ht_http_create(const struct ht_push_target *target) {
    struct ht_http *http = ht_new(struct ht_http, 1);
    CURL *easy = http->easy = curl.easy_init();
    http->multi = curl.multi_init();
    add_header(http, "Content-Type", "application/x-protobuf");
    add_header(http, "Content-Encoding", target->compresses ? "gzip" : NULL);
    add_header(http, "Expect", NULL);
    ht_vector_each (header, &target->headers)
        add_header(http, header->key, header->value);
    // The defaults do the rest: the certificate and its name are verified, and no redirect is followed.
    curl.easy_setopt(easy, CURLOPT_URL, target->url);
    curl.easy_setopt(easy, CURLOPT_HTTPHEADER, http->headers);
    curl.easy_setopt(easy, CURLOPT_USERAGENT, "heaptide/" HT_VERSION);
    curl.easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl.easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)target->timeout_ms);
    curl.easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl.easy_setopt(easy, CURLOPT_SSLCERT, target->certificate_file);
    curl.easy_setopt(easy, CURLOPT_SSLKEY, target->key_file);
    // Otherwise OpenSSL would ask for the password of a locked key on the program's terminal.
    curl.easy_setopt(easy, CURLOPT_KEYPASSWD, "");
    curl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_body);
    curl.easy_setopt(easy, CURLOPT_WRITEDATA, http);
    curl.easy_setopt(easy, CURLOPT_HEADERFUNCTION, take_header);
    curl.easy_setopt(easy, CURLOPT_HEADERDATA, http);
    if (target->authority_file) {
        curl.easy_setopt(easy, CURLOPT_CAINFO, target->authority_file);
        curl.easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
    if (target->is_loopback)
        curl.easy_setopt(easy, CURLOPT_PROXY, "");
    return http;
}

void ht_http_destroy(struct ht_http *http) {
    curl.easy_cleanup(http->easy);
    curl.multi_cleanup(http->multi);
    curl.slist_free_all(http->headers);
    free(http);
}

static CURLcode perform(const struct ht_http *http, const int64_t *deadline_ns) {
    for (int running = 1; ht_now_ns() < ht_load(*deadline_ns);) {
        if (curl.multi_perform(http->multi, &running))
            return CURLE_FAILED_INIT;
        if (!running) {
            const CURLMsg *message = curl.multi_info_read(http->multi, &running);
            return message ? message->data.result : CURLE_FAILED_INIT;
        }
        int ready = 0;
        curl.multi_wait(http->multi, NULL, 0, POLL_EVERY_MS, &ready);
        // curl_multi_wait returns at once while there is no socket to wait for.
        if (!ready)
            nanosleep(&(struct timespec){.tv_nsec = HT_MILLISECOND}, NULL);
    }
    return CURLE_OPERATION_TIMEDOUT;
}

// libcurl's longer messages may quote a URL.
static void explain(struct ht_http_reply *reply, CURLcode code) {
    reply->is_untrusted =
        code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE || code == CURLE_SSL_CERTPROBLEM;
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        reply->failure = "its certificate is not trusted, or is for another name (OTEL_EXPORTER_OTLP_CERTIFICATE names "
                         "a private authority)";
    else if (code == CURLE_OPERATION_TIMEDOUT)
        reply->failure = "it did not answer in time";
    else if (code == CURLE_COULDNT_CONNECT)
        reply->failure = "no connection could be made";
    else if (code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_WEIRD_SERVER_REPLY)
        reply->failure = "its answer is not HTTP (a port for gRPC?)";
    else
        reply->failure = curl.easy_strerror(code);
}

struct ht_http_reply ht_http_post(struct ht_http *http, const ht_buffer *body, const int64_t *deadline_ns) {
    http->reply = (struct ht_http_reply){0};
    curl.easy_setopt(http->easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body->count);
    curl.easy_setopt(http->easy, CURLOPT_POSTFIELDS, body->items);
    CURLcode code = curl.multi_add_handle(http->multi, http->easy) ? CURLE_FAILED_INIT : perform(http, deadline_ns);
    long status = 0, sent_bytes = 0;
    const char *type = NULL;
    if (code != CURLE_FAILED_INIT) {
        curl.easy_getinfo(http->easy, CURLINFO_RESPONSE_CODE, &status);
        curl.easy_getinfo(http->easy, CURLINFO_REQUEST_SIZE, &sent_bytes);
        curl.easy_getinfo(http->easy, CURLINFO_CONTENT_TYPE, &type);
    }
    http->reply.is_overdue = code == CURLE_OPERATION_TIMEDOUT && sent_bytes;
    http->reply.is_plain_text = type && strncasecmp(type, "text/plain", strlen("text/plain")) == 0;
    curl.multi_remove_handle(http->multi, http->easy);
    // A server that refuses a body may hang up before it has all been sent.
    if (!code || status >= 400)
        http->reply.status = (int)status;
    if (!http->reply.status)
        explain(&http->reply, code);
    return http->reply;
}
