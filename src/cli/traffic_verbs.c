/* Verbs that show what a sandbox did on the network. */
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/connection.h"
#include "cli/output.h"

#define POLL_MS 500
#define TRAFFIC_PATH(name, after) API_PATH("/sandlot/v1/sandboxes/", name, after)

/* As "name:port (address)", or as much of that as the entry has. */
static void format_destination(const json_t *entry, struct buf *out)
{
    const char *name = json_text_at(entry, "name"), *address = json_text_at(entry, "address");
    const char *host = *name ? name : address;
    int64_t port = json_int_at(entry, "port");
    if (port == 0)
        buf_add_text(out, *host ? host : "-");
    else if (strchr(host, ':'))
        buf_printf(out, "[%s]:%" PRId64, host, port);
    else
        buf_printf(out, "%s:%" PRId64, host, port);
    if (*name && *address)
        buf_printf(out, " (%s)", address);
}

static void format_reasons(const json_t *entry, struct buf *out)
{
    if (*json_text_at(entry, "rule"))
        buf_printf(out, "  [%s]", json_text_at(entry, "rule"));
    if (*json_text_at(entry, "detail"))
        buf_printf(out, "  %s", json_text_at(entry, "detail"));
    if (json_object_get(entry, "sent") || json_object_get(entry, "received")) {
        buf_add_text(out, "  sent ");
        format_bytes(json_int_at(entry, "sent"), out);
        buf_add_text(out, ", received ");
        format_bytes(json_int_at(entry, "received"), out);
    }
}

static enum style verdict_style(const char *verdict)
{
    if (text_equal(verdict, "allowed"))
        return STYLE_GOOD;
    return text_equal(verdict, "denied") || text_equal(verdict, "failed") ? STYLE_BAD : STYLE_DIM;
}

static void print_entry(const json_t *entry, bool as_json)
{
    auto_buf line = {0};
    if (as_json) {
        json_append(entry, &line);
        puts(buf_text(&line));
        return;
    }
    char verdict[16];
    TEXT_COPY(verdict, json_text_at(entry, "verdict"));
    text_make_printable(verdict);
    cell_format(CELL_DATE, json_object_get(entry, "time"), &line);
    printf("%s  %s%-7s%s  ", buf_text(&line), style(verdict_style(verdict)), verdict,
           style(STYLE_PLAIN));
    buf_clear(&line);
    buf_printf(&line, "%-8s  ", json_text_at(entry, "protocol"));
    format_destination(entry, &line);
    format_reasons(entry, &line);
    print_line(line.data);
}

static json_t *fetch_page(struct client *client, const char *name, const json_t *previous,
                          struct error *err)
{
    auto_buf path = {0};
    buf_add_text(&path, TRAFFIC_PATH(name, "/network-log"));
    if (*json_text_at(previous, "cursor"))
        client_add_query(&path, "cursor", json_text_at(previous, "cursor"));
    return client_call(client, "GET", path.data, NULL, err);
}

static int show_log(const struct home *home, const struct args *args, struct error *err)
{
    auto_client client = {0};
    if (connect_server(home, args, &client, err) < 0)
        return -1;
    auto_json *previous = NULL;
    for (json_t *page; (page = fetch_page(&client, args->words[0], previous, err));) {
        json_decref(previous);
        previous = page;
        const json_t *entries = json_object_get(page, "entries");
        for (size_t i = 0; i < json_array_size(entries); i++)
            print_entry(json_array_get(entries, i), args_value(args, "json"));
        if (fflush(stdout) != 0)
            return fail_internal(err, "write to stdout: %m");
        if (json_array_size(entries) > 0)
            continue;
        if (!args_value(args, "follow") || !json_bool_at(page, "running"))
            return 0;
        sleep_ms(POLL_MS);
    }
    return -1;
}

static int suggest(const struct home *home, const struct args *args, struct error *err)
{
    auto_client client = {0};
    if (connect_server(home, args, &client, err) < 0)
        return -1;
    auto_json *reply =
        client_call(&client, "GET", TRAFFIC_PATH(args->words[0], "/network-suggestion"), NULL, err);
    if (!reply)
        return -1;
    if (args_value(args, "json")) {
        print_json(reply);
        return 0;
    }
    print_json(json_object_get(reply, "networkPolicy"));
    if (!json_bool_at(reply, "complete"))
        log_line("not all that the sandbox reached was recorded, so this may deny some of it");
    auto_buf domains = {0};
    cell_format(CELL_TEXT, json_object_get(reply, "domainsWithRules"), &domains);
    if (domains.len > 0)
        log_line("this leaves out the rules that the sandbox has for %s", domains.data);
    const json_t *policy = json_object_get(reply, "networkPolicy");
    if (json_object_get(policy, "allow") && json_object_get(policy, "subnets"))
        log_line("at the addresses under subnets, no domain's rules or secrets would apply");
    return 0;
}

static const struct verb net_log = {
    .name = "log",
    .aliases = {"logs"},
    .words = "NAME",
    .summary = "Show what the firewall decided in the latest session, and why",
    .details = "Each line has the time, verdict, protocol and destination, then the [rule] that\n"
               "decided. The line that ends a flow has its bytes.\n",
    .flags = {(const struct flag[]){{"follow", 'f', NULL, "go on until the sandbox stops"},
                                    {"json", 0, NULL, "print JSON, an object a line"},
                                    {0}}},
    .min_words = 1,
    .max_words = 1,
    .run = show_log,
};

static const struct verb net_suggest = {
    .name = "suggest",
    .words = "NAME",
    .summary = "Print the tightest policy that allows what the sandbox has reached",
    .details = "Read it over, then give it to --network-policy-file.\n",
    .flags = {(const struct flag[]){{"json", 0, NULL, "print it with its warnings, as one object"},
                                    {0}}},
    .min_words = 1,
    .max_words = 1,
    .run = suggest,
};

const struct verb verb_net = {
    .name = "net",
    .summary = "See what a sandbox did on the network, and what was blocked",
    .verbs = (const struct verb *const[]){&net_log, &net_suggest, NULL},
};
