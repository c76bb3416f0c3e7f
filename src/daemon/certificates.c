#include "daemon/certificates.h"

#include <openssl/ssl.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/thread.h"
#include "http/tls.h"

/* Polled, since inotify would not see a change to a link on the way, nor one on a network mount. */
#define POLL_MS 1000

/* What a path leads to. It is all zeros for one that leads nowhere. */
struct stamp {
    uint64_t device, inode;
    int64_t size;
    struct timespec changed;
    int64_t is_stream; /* such as a pipe, which can be read only once */
};

struct stamps {
    struct stamp chain, key;
};

struct certificate {
    struct certificate *next;
    const char *prefix, *chain_path, *key_path;
    struct certificate_choice choice;
    struct stamps tried, last_seen; /* the watcher's own */
    SSL_CTX *context;
};

static struct certificate *all; /* complete before the watcher starts */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards each `context`, and all below */
static pthread_cond_t asked = PTHREAD_COND_INITIALIZER;
static bool is_asked;

static struct stamp stamp_of(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return (struct stamp){0};
    return (struct stamp){status.st_dev, status.st_ino, status.st_size, status.st_ctim,
                          !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)};
}

static struct stamps stamps_of(const struct certificate *certificate)
{
    return (struct stamps){stamp_of(certificate->chain_path), stamp_of(certificate->key_path)};
}

static bool are_same(const struct stamps *a, const struct stamps *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

static SSL_CTX *context_take(struct certificate *certificate)
{
    HOLD(&lock);
    SSL_CTX_up_ref(certificate->context);
    return certificate->context;
}

static int choose(SSL *tls, int *alert, void *argument)
{
    const struct certificate_choice *choice = argument;
    const char *name = SSL_get_servername(tls, TLSEXT_NAMETYPE_host_name);
    if (!choice->other || !name || !choice->matches(choice->context, name))
        return SSL_TLSEXT_ERR_OK;
    auto_tls_context context = context_take(choice->other);
    return SSL_set_SSL_CTX(tls, context) ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static SSL_CTX *load(struct certificate *certificate, struct error *err)
{
    SSL_CTX *context = tls_server_context(certificate->chain_path, certificate->key_path, err);
    if (!context) {
        struct error cause = *err;
        error_set(err, 400, "bad_request", "%s%.700s", certificate->prefix, cause.message);
        return NULL;
    }
    SSL_CTX_set_tlsext_servername_callback(context, choose);
    SSL_CTX_set_tlsext_servername_arg(context, &certificate->choice);
    return context;
}

struct certificate *certificate_open(const char *prefix, const char *chain_path,
                                     const char *key_path, struct error *err)
{
    auto_free struct certificate *certificate = NEW(struct certificate);
    *certificate = (struct certificate){all, prefix, chain_path, key_path};
    /* Before the files are read, so that a change meanwhile is not missed. */
    certificate->tried = certificate->last_seen = stamps_of(certificate);
    if (!(certificate->context = load(certificate, err)))
        return NULL;
    return all = TAKE(certificate);
}

void certificate_add_choice(struct certificate *certificate, struct certificate_choice choice)
{
    certificate->choice = choice;
}

SSL *certificate_accept(struct certificate *certificate, int fd, int64_t deadline)
{
    auto_tls_context context = context_take(certificate);
    return tls_accept(context, fd, deadline);
}

static int replace(struct certificate *certificate, struct error *err)
{
    if (certificate->tried.chain.is_stream || certificate->tried.key.is_stream)
        return fail_input(err, "only a plain file can be read again");
    auto_tls_context context = load(certificate, err);
    if (!context)
        return -1;
    if (X509_cmp_current_time(X509_get0_notAfter(SSL_CTX_get0_certificate(context))) < 0)
        return fail_input(err, "the one in %s has expired", certificate->chain_path);
    HOLD(&lock);
    /* Each connection has a reference of its own. */
    SSL_CTX_free(certificate->context);
    certificate->context = TAKE(context);
    return 0;
}

/*
 * Two files never change at once, and a chain that is cut between two certificates looks whole. So
 * they are read only when they have been left alone for one poll. Each state of them is tried once.
 */
static void refresh(struct certificate *certificate, bool is_forced)
{
    struct stamps now = stamps_of(certificate);
    bool is_at_rest = are_same(&now, &certificate->last_seen);
    certificate->last_seen = now;
    if (!is_forced && (!is_at_rest || are_same(&now, &certificate->tried)))
        return;
    certificate->tried = now;
    struct error err;
    if (replace(certificate, &err) < 0)
        log_line("%stls-cert keeps its old certificate: %s", certificate->prefix, err.message);
    else
        log_line("%stls-cert is reloaded from %s", certificate->prefix, certificate->chain_path);
}

/* Returns whether a reload was asked for. */
static bool await_turn(void)
{
    int64_t deadline = deadline_in(POLL_MS);
    HOLD(&lock);
    while (!is_asked && cond_wait_until(&asked, &lock, deadline))
        continue;
    bool was_asked = is_asked;
    is_asked = false;
    return was_asked;
}

static void *watch(void *unused)
{
    for (;;) {
        bool is_forced = await_turn();
        for (struct certificate *it = all; it; it = it->next)
            refresh(it, is_forced);
    }
    return NULL;
}

int certificates_watch(struct error *err)
{
    return all && thread_start(watch, NULL, NULL) < 0 ? fail_internal(err, "start a thread: %m")
                                                      : 0;
}

void certificates_reload(void)
{
    if (!all)
        log_line("there is no certificate to reload; other settings are read only at the start");
    HOLD(&lock);
    is_asked = true;
    pthread_cond_signal(&asked);
}
