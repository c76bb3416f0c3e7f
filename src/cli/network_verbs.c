/* Verbs that manage private networks. */
#include "cli/collection.h"

static const struct column columns[] = {
    {"NAME", "name"},
    {"SOURCE ADDRESS", "sourceAddress", CELL_TEXT, true},
    {"INTERFACE", "interface", CELL_TEXT, true},
    {"RANGES", "ranges"},
    {"GRANTED TO", "projects"},
    {0},
};

static const struct column details[] = {
    {"name", "name"},     {"source-address", "sourceAddress"}, {"interface", "interface"},
    {"ranges", "ranges"}, {"granted-to", "projects"},          {0},
};

static const struct collection networks = {"network", "networks", columns, details};

static const struct flag network_flags[] = {
    {"range", 0, "CIDR", "private addresses that it reaches; may be repeated", "ranges",
     VALUE_TEXTS, "[]"},
    {"source-address", 0, "ADDRESS", "the host's address that its traffic comes from",
     "sourceAddress", VALUE_TEXT, "null"},
    {"interface", 0, "INTERFACE", "the host's interface that its traffic leaves by", "interface",
     VALUE_TEXT, "null"},
    {"grant", 0, "PROJECT", "a project whose sandboxes may join it; may be repeated", "projects",
     VALUE_TEXTS, "[]"},
    {0},
};

static const struct verb *const network_verbs[] = {
    ON_ONE("NETWORK", CALLS(networks, "POST"), .name = "create",
           .summary = "Define a private network", .flags = {network_flags, json_flags}),
    LISTER(networks, "List the private networks"),
    ON_ONE("NETWORK", CALLS(networks, "PATCH"), .name = "update", .aliases = {"set"},
           .summary = "Replace the given parts of a network; the value none clears one",
           .flags = {network_flags, json_flags}),
    ON_ONE("NETWORK", CALLS(networks, "DELETE"), .name = "rm", .aliases = {"remove"},
           .summary = "Delete a private network", .flags = {json_flags}),
    NULL,
};

const struct verb verb_network = {
    .name = "network",
    .aliases = {"networks"},
    .summary = "Manage private networks, which sandboxes join with --network-id",
    .details = "For a sandbox's traffic, see `sandlot net`.\n",
    .verbs = network_verbs,
};
