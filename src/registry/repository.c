#include "registry/repository.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "http/field_list.h"
#include "registry/auth.h"
#include "registry/reference.h"

#define RETRIES 3
#define RETRY_FIRST_MS 250
/* A registry that asks for a longer pause is not tried again. */
#define PAUSE_MAX_MS 10000
/* So much must arrive within PATIENCE_MS, or a trickle could hold a pull for ever. */
#define HEADWAY (64 * KIB)

static struct http_conn *ask_at(const struct repository *repository, const char *path,
                                const char *headers, struct location *ret_end, struct error *err)
{
    ret_end->origin = repository->origin;
    buf_clear(&ret_end->path);
    buf_add_text(&ret_end->path, path);
    struct asking request = {buf_text(&repository->authorization), headers};
    return transport_ask(repository->transport, ret_end, &request, err);
}

/* Retry-After may be a date too, which is left to our own pauses. */
static void note_pause(struct repository *repository, const struct http_conn *conn)
{
    const char *wish = http_header(conn, "retry-after");
    int64_t seconds;
    if (wish && text_to_int(wish, 0, INT64_MAX, &seconds))
        repository->pause_ms = MIN(seconds, INT32_MAX) * 1000;
}

/* Returns a response of 200 or 206. A token may run out at any time, and is then renewed. */
static struct http_conn *ask(struct repository *repository, const char *kind, const char *key,
                             const char *headers, struct error *err)
{
    const char *path = PATH("/v2/%s/%s/%s", repository->name, kind, key);
    for (bool may_answer = true;; may_answer = false) {
        auto_location end = {0};
        auto_conn conn = ask_at(repository, path, headers, &end, err);
        if (!conn || conn->parser.status_code == 200 || conn->parser.status_code == 206)
            return TAKE(conn);
        auto_buf offers = {0};
        fields_join(&conn->headers, "www-authenticate", &offers);
        struct challenge challenge = {buf_text(&offers), &end, repository->name};
        /* A host that the registry redirects to is not entitled to the credentials. */
        if (conn->parser.status_code != 401 || offers.len == 0 || !may_answer ||
            !origins_are_equal(&end.origin, &repository->origin)) {
            note_pause(repository, conn);
            transport_fail(conn, &end.origin, err);
            return NULL;
        }
        if (auth_answer(repository->transport, &challenge, repository->credentials,
                        &repository->authorization, err) < 0)
            return NULL;
    }
}

static bool answers(struct repository *repository, bool secure, const char *host)
{
    struct error ignored;
    auto_location end = {0};
    if (url_parse(PATH("http%s://%s", secure ? "s" : "", host), &repository->origin, &ignored) < 0)
        return false;
    auto_conn conn = ask_at(repository, "/v2/", "", &end, &ignored);
    /* A server that wants TLS may say so in plain HTTP. */
    return conn && conn->parser.status_code != 400;
}

int repository_open(struct repository *repository, const char *host, const char *name,
                    struct error *err)
{
    TEXT_COPY(repository->name, name);
    buf_clear(&repository->authorization);
    bool is_plain = repository->transport->allows_plain;
    const char *url = PATH("http%s://%s%s", is_plain ? "" : "s",
                           registry_is_public(host) ? "registry-1." : "", host);
    struct url origin;
    if (url_parse(url, &origin, err) < 0)
        return -1;
    if (is_plain || !origin_is_loopback(&origin) || answers(repository, true, host) ||
        !answers(repository, false, host))
        repository->origin = origin;
    return 0;
}

void repository_close(struct repository *repository)
{
    buf_free(&repository->authorization);
}

/* Waits, if the failure is worth another try. */
static bool will_retry(struct repository *repository, int *failures, struct error *err)
{
    int64_t pause_ms = MAX(repository->pause_ms, RETRY_FIRST_MS << *failures);
    repository->pause_ms = 0;
    if (err->status != STATUS_PASSING)
        return false;
    if (*failures == RETRIES || pause_ms > PAUSE_MAX_MS) {
        err->status = 400;
        return false;
    }
    ++*failures;
    sleep_ms(pause_ms);
    return true;
}

int repository_read(struct repository *repository, const char *kind, const char *key,
                    struct buf *into, struct error *err)
{
    const char *accept = text_equal(kind, "manifests") ? "Accept: " OCI_MANIFEST_TYPES "\r\n" : "";
    int failures = 0;
    do {
        auto_conn conn = ask(repository, kind, key, accept, err);
        if (conn && transport_read_body(conn, OCI_DOCUMENT_MAX, err) == 0) {
            buf_add(into, buf_text(&conn->body), conn->body.len);
            return 0;
        }
    } while (will_retry(repository, &failures, err));
    return -1;
}

struct download {
    const struct oci_blob *blob;
    int fd;
    int64_t done;
    download_observer *observe;
    void *context;
};

/* `at` is where in the blob the response begins. What we have already is passed over. */
static int receive(struct download *download, struct http_conn *conn, int64_t at, struct error *err)
{
    int64_t size = download->blob->size, deadline = deadline_in(PATIENCE_MS), mark = at;
    int more;
    while ((more = transport_read_more(conn, deadline, err)) > 0) {
        struct bytes part = buf_bytes(&conn->body), known;
        if ((int64_t)part.len > size - at)
            return fail_pull(err, "it is longer than the %" PRId64 " bytes announced", size);
        bytes_take(&part, MIN(part.len, (size_t)(download->done - at)), &known);
        if (io_write_at(download->fd, part, download->done) < 0)
            return fail_internal(err, "save it: %m");
        download->done += (int64_t)part.len;
        at += (int64_t)conn->body.len;
        buf_clear(&conn->body);
        if (download->observe(download->context, (int64_t)part.len, err) < 0)
            return -1;
        if (at - mark >= HEADWAY) {
            mark = at;
            deadline = deadline_in(PATIENCE_MS);
        }
    }
    if (more == 0 && download->done < size)
        return fail_passing(err, "it is shorter than the %" PRId64 " bytes announced", size);
    return more;
}

static int download_rest(struct repository *repository, struct download *download,
                         struct error *err)
{
    int64_t from = download->done;
    const char *range = PATH("Range: bytes=%" PRId64 "-\r\n", from);
    auto_conn conn = ask(repository, "blobs", PATH("sha256:%s", download->blob->digest.hex),
                         from > 0 ? range : "", err);
    if (!conn)
        return -1;
    if (conn->parser.status_code == 200)
        return receive(download, conn, 0, err);
    const char *sent = http_header(conn, "content-range");
    if (!sent || !text_after(sent, PATH("bytes %" PRId64 "-", from)))
        return fail_pull(err, "the registry sent another part than was asked for");
    return receive(download, conn, from, err);
}

int repository_download(struct repository *repository, const struct oci_blob *blob, int fd,
                        download_observer *observe, void *context, struct error *err)
{
    struct download download = {blob, fd, 0, observe, context};
    for (int failures = 0; download.done < blob->size;) {
        int64_t before = download.done;
        if (download_rest(repository, &download, err) == 0)
            break;
        if (download.done - before >= HEADWAY)
            failures = 0;
        if (!will_retry(repository, &failures, err))
            return -1;
    }
    struct digest digest;
    if (digest_of_file(PATH("/proc/self/fd/%d", fd), &digest) < 0)
        return fail_internal(err, "hash it: %m");
    return text_equal(digest.hex, blob->digest.hex)
               ? 0
               : fail_pull(err, "it does not match its digest");
}
