/* Verbs that list, drain and forget the machines of a cluster. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/collection.h"
#include "cli/connection.h"
#include "cluster/roster.h"

#define NODES "/sandlot/v1/nodes"
#define POLL_MS 250
#define NOTICE_MS 10000

static const struct column columns[] = {
    {"NAME", "name"},
    {"REGION", "region"},
    {"STATUS", "status", CELL_STATUS},
    {"SANDBOXES", "sandboxes", CELL_NUMBER},
    {"UNSAFE", "unsafeFiles", CELL_NUMBER},
    {"SIZE", "unsafeBytes", CELL_BYTES},
    {"SEEN", "seenAt", CELL_AGE},
    {"VERSION", "version"},
    {"ADDRESS", "address"},
    {"ID", "id"},
    {0},
};

static const struct column details[] = {
    {"name", "name"},
    {"id", "id"},
    {"region", "region"},
    {"status", "status"},
    {"sandboxes", "sandboxes"},
    {"unsafe-files", "unsafeFiles"},
    {"unsafe-size", "unsafeBytes", CELL_BYTES},
    {0},
};

static const struct collection nodes = {"node", "nodes", columns, details};

/* Returns the node, or NULL. */
static json_t *act(const struct home *home, const struct args *args, struct client *client,
                   const char *method, const char *after, struct error *err)
{
    if (connect_server(home, args, client, err) < 0)
        return NULL;
    auto_json *reply =
        client_call(client, method, API_PATH(NODES "/", args->words[0], after), NULL, err);
    json_t *node = json_object_get(reply, "node");
    if (reply && !json_is_object(node)) {
        error_set(err, 502, "internal", "the server's answer names no node");
        return NULL;
    }
    return json_incref(node);
}

/* An outage of the database, or of a node behind a balancer, does not end a drain. */
static int look_again(struct client *client, json_t **node, struct error *err)
{
    auto_json *reply = client_call(client, "GET", NODES, NULL, err);
    if (!reply)
        return text_equal(err->code, "database_unavailable") ? 0 : -1;
    size_t i;
    json_t *it;
    json_array_foreach (json_object_get(reply, "nodes"), i, it) {
        if (text_equal(json_text_at(it, "id"), json_text_at(*node, "id"))) {
            json_decref(*node);
            *node = json_incref(it);
            return 0;
        }
    }
    return fail_missing(err, "the node was removed before it had drained");
}

static int await_drained(struct client *client, json_t **node, struct error *err)
{
    int64_t notice_at = deadline_in(NOTICE_MS);
    while (text_equal(json_text_at(*node, "status"), NODE_DRAINING)) {
        if (monotonic_ms() >= notice_at) {
            log_line("still draining; sandboxes to stop: %" PRId64 ", files to upload: %" PRId64,
                     json_int_at(*node, "sandboxes"), json_int_at(*node, "unsafeFiles"));
            notice_at = deadline_in(NOTICE_MS);
        }
        sleep_ms(POLL_MS);
        if (look_again(client, node, err) < 0)
            return -1;
    }
    const char *status = json_text_at(*node, "status");
    if (text_equal(status, NODE_DRAINED) || text_equal(status, NODE_LEFT))
        return 0;
    return fail(err, 409, "conflict", "the drain did not finish: the node is now %.32s", status);
}

static int drain(const struct home *home, const struct args *args, struct error *err)
{
    auto_client client = {0};
    auto_json *node = act(home, args, &client, "POST", "/drain", err);
    if (!node || (!args_value(args, "no-wait") && await_drained(&client, &node, err) < 0))
        return -1;
    print_report(args, node, details);
    return 0;
}

static int undrain(const struct home *home, const struct args *args, struct error *err)
{
    auto_client client = {0};
    auto_json *node = act(home, args, &client, "POST", "/undrain", err);
    if (!node)
        return -1;
    print_report(args, node, details);
    return 0;
}

static int forget(const struct home *home, const struct args *args, struct error *err)
{
    auto_client client = {0};
    auto_json *node =
        act(home, args, &client, "DELETE", args_value(args, "force") ? "?force=true" : "", err);
    if (node && args_value(args, "json"))
        print_json(node);
    return node ? 0 : -1;
}

static const struct verb node_drain = {
    .name = "drain",
    .words = "NODE",
    .summary = "Stop a node's sandboxes, and upload all that only it has",
    .details = "Every sandbox, persistent or not, stops with a snapshot and can resume on another\n"
               "node. The node still answers requests. Ctrl-C ends the wait, and not the drain.\n",
    .flags = {(const struct flag[]){{"no-wait", 0, NULL, "return once the drain has begun"}, {0}},
              json_flags},
    .min_words = 1,
    .max_words = 1,
    .run = drain,
};

static const struct verb node_undrain = {
    .name = "undrain",
    .words = "NODE",
    .summary = "Let a node take sandboxes again",
    .flags = {json_flags},
    .min_words = 1,
    .max_words = 1,
    .run = undrain,
};

static const struct verb node_rm = {
    .name = "rm",
    .aliases = {"remove"},
    .words = "NODE",
    .summary = "Forget a node that has left or is lost",
    .flags = {(const struct flag[]){{"force", 0, NULL, "give up the files that only it has"}, {0}},
              json_flags},
    .min_words = 1,
    .max_words = 1,
    .run = forget,
};

static const struct verb *const node_verbs[] = {
    LISTER(nodes, "List the nodes, and how much only each of them has"),
    &node_drain,
    &node_undrain,
    &node_rm,
    NULL,
};

const struct verb verb_node = {
    .name = "node",
    .aliases = {"nodes"},
    .summary = "List, drain and forget a cluster's nodes",
    .details = "A NODE is a name or an id. These need an admin's token.\n",
    .verbs = node_verbs,
};
