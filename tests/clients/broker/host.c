/*
 * Runs the broker on loopback for broker.test.mjs, in the gateway's place.
 *
 *   broker_host TRUST_FILE...
 *
 * Each line of input is {name, origin, rules}, which opens a port that stands for name:443 and
 * leads to the port `origin`, or {cancel: port}. Each line of output tells what happened.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "base/io.h"
#include "base/thread.h"
#include "broker/authority.h"
#include "broker/broker.h"
#include "broker/upstreams.h"
#include "http/request.h"
#include "http/tcp.h"

#define SITES_MAX 512
#define TRUST_FILES_MAX 4

struct site {
    json_t *order;
    struct policy *policy;
    int listener, port, cancel_fd;
};

struct visit {
    struct site *site;
    int fd;
    size_t sent, received;
};

static struct broker *broker;
static struct site sites[SITES_MAX];
static size_t site_count;
static _Atomic int visit_count;

static void tell(json_t *news)
{
    auto_buf line = {0};
    json_append(news, &line);
    json_decref(news);
    printf("%s\n", line.data);
}

static int wait_for(void *context, struct pollfd *fds, size_t count, int64_t deadline)
{
    struct visit *visit = context;
    struct pollfd all[2 + UPSTREAMS_MAX];
    memcpy(all, fds, count * sizeof(*fds));
    all[count] = (struct pollfd){visit->site->cancel_fd, POLLIN};
    int ready = poll(all, count + 1, deadline_timeout(deadline));
    memcpy(fds, all, count * sizeof(*fds));
    return all[count].revents ? -1 : ready;
}

static int dial(void *context, const char *forward_url, struct error *err)
{
    struct visit *visit = context;
    auto_buf address = {0};
    struct url url;
    if (!forward_url)
        buf_printf(&address, "127.0.0.1:%d", (int)json_int_at(visit->site->order, "origin"));
    else if (url_parse(forward_url, &url, err) == 0)
        buf_printf(&address, "127.0.0.1%s", strrchr(url.address, ':'));
    int fd = tcp_dial(buf_text(&address), deadline_in(10000), err);
    if (fd >= 0)
        tcp_reset_on_close(fd);
    return fd;
}

static int token(void *context, const char *forward_url, struct buf *out, struct error *err)
{
    buf_printf(out, "token for %s", forward_url);
    return 0;
}

static void report(void *context, const struct broker_event *event)
{
    const struct site *site = ((struct visit *)context)->site;
    int rule = event->rule ? (int)(event->rule - site->policy->domains->rules) : -1;
    tell(JSON("{s:i, s:s?, s:i, s:b, s:s?}", "port", site->port, "method", event->method, "rule",
              rule, "refused", event->refused, "problem", event->problem));
}

static void count(void *context, size_t sent, size_t received)
{
    struct visit *visit = context;
    visit->sent += sent;
    visit->received += received;
}

static void *serve(void *context)
{
    static const struct broker_host host = {wait_for, dial, token, report, count};
    struct visit *visit = context;
    const struct site *site = visit->site;
    auto_buf hello = {0};
    tcp_reset_on_close(visit->fd);
    io_read_some(visit->fd, &hello, 100, deadline_in(10000));
    bool in_order =
        broker_serve(broker, &(struct broker_flow){&host, visit, visit->fd, buf_bytes(&hello),
                                                   json_text_at(site->order, "name"), 443,
                                                   site->policy->domains});
    if (in_order)
        tcp_close_gently(&visit->fd);
    fd_drop(&visit->fd);
    tell(JSON("{s:i, s:b, s:I, s:I}", "port", site->port, "inOrder", in_order, "sent",
              (json_int_t)visit->sent, "received", (json_int_t)visit->received));
    free(visit);
    visit_count--;
    return NULL;
}

static void admit(struct site *site)
{
    int fd = tcp_accept(site->listener);
    if (fd < 0)
        return;
    struct visit *visit = NEW(struct visit);
    *visit = (struct visit){site, fd};
    visit_count++;
    if (thread_start(serve, visit, NULL) < 0)
        abort();
}

static void open_site(json_t *order)
{
    struct site *site = &sites[site_count++];
    auto_json *policy =
        JSON("{s:{s:O}}", "allow", json_text_at(order, "name"), json_object_get(order, "rules"));
    struct error err;
    struct tcp_address address;
    char bound[TCP_ADDRESS_SIZE];
    *site = (struct site){json_incref(order), .cancel_fd = eventfd(0, 0)};
    if (!(site->policy = policy_parse(policy, "policy", &err)) ||
        tcp_resolve("127.0.0.1:0", &address, &err) < 0 ||
        (site->listener = tcp_listen(&address, bound, &err)) < 0) {
        fprintf(stderr, "%s\n", err.message);
        exit(1);
    }
    site->port = (int)strtol(strrchr(bound, ':') + 1, NULL, 10);
    tell(JSON("{s:i}", "opened", site->port));
}

static void obey(struct buf *input)
{
    for (const char *end; (end = strchr(input->data, '\n'));) {
        size_t len = (size_t)(end - input->data) + 1;
        auto_json *order = must(json_parse_object(bytes_of(input->data, len)));
        buf_consume(input, len);
        if (json_object_get(order, "name") && site_count < SITES_MAX)
            open_site(order);
        for (size_t i = 0; i < site_count; i++)
            if (sites[i].port == json_int_at(order, "cancel"))
                eventfd_write(sites[i].cancel_fd, 1);
    }
}

static void run(void)
{
    auto_buf input = {0};
    for (;;) {
        struct pollfd fds[1 + SITES_MAX] = {{STDIN_FILENO, POLLIN}};
        for (size_t i = 0; i < site_count; i++)
            fds[1 + i] = (struct pollfd){sites[i].listener, POLLIN};
        poll(fds, 1 + site_count, -1);
        for (size_t i = 0; i < site_count; i++)
            if (fds[1 + i].revents)
                admit(&sites[i]);
        if (!fds[0].revents)
            continue;
        if (io_read_some(STDIN_FILENO, &input, 64 * KIB, NO_DEADLINE) <= 0)
            return;
        obey(&input);
    }
}

int main(int argc, char **argv)
{
    setlinebuf(stdout);
    int trust_fds[TRUST_FILES_MAX];
    size_t trust_count = 0;
    for (int i = 1; i < argc && trust_count < TRUST_FILES_MAX; i++)
        trust_fds[trust_count++] = open(argv[i], O_RDONLY | O_CLOEXEC);
    auto_json *authority = authority_generate();
    broker = broker_new(authority, trust_fds, trust_count);
    tell(JSON("{s:O}", "certificate", json_object_get(authority, "certificate")));
    run();

    for (size_t i = 0; i < site_count; i++)
        eventfd_write(sites[i].cancel_fd, 1);
    while (visit_count > 0)
        sleep_ms(10);
    /* Threads that have counted themselves out may still be freeing what OpenSSL kept for them. */
    sleep_ms(100);
    broker_free(&broker);
    return 0;
}
