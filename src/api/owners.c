#include "api/owners.h"

#include "base/text.h"
#include "cluster/roster.h"
#include "http/heads.h"
#include "sandbox/sessions.h"

/* A session has one slot, which its id's last digits pick, and takes it from any other. */
#define SLOT_DIGITS 4
#define SLOTS 16384

static pthread_mutex_t slots_lock = PTHREAD_MUTEX_INITIALIZER;
static struct slot {
    char session_id[ID_SIZE], node_id[ID_SIZE];
} slots[SLOTS];

static struct slot *slot_of(const char *session_id)
{
    return &slots[strtoul(session_id + strlen(session_id) - SLOT_DIGITS, NULL, 16) % SLOTS];
}

static bool recall(const char *session_id, char ret_node_id[ID_SIZE])
{
    const struct slot *slot = slot_of(session_id);
    HOLD(&slots_lock);
    text_copy(ret_node_id, ID_SIZE, slot->node_id);
    return text_equal(slot->session_id, session_id);
}

static bool look_up(struct core *core, const char *session_id, char ret_node_id[ID_SIZE])
{
    auto_session session = {0};
    if (session_get(core, session_id, &session, &(struct error){0}) < 0)
        return false;
    text_copy(ret_node_id, ID_SIZE, session.node_id);
    struct slot *slot = slot_of(session_id);
    HOLD(&slots_lock);
    TEXT_COPY(slot->session_id, session_id);
    TEXT_COPY(slot->node_id, session.node_id);
    return true;
}

bool owner_is_other(struct core *core, const char *session_id, char ret_node_id[ID_SIZE])
{
    return in_cluster(core) && id_is_valid(SESSION_ID_PREFIX, session_id) &&
           (recall(session_id, ret_node_id) || look_up(core, session_id, ret_node_id)) &&
           !text_equal(ret_node_id, core->node_id);
}

static struct peer_link *connect_if_present(const struct core *core, int found,
                                            const struct node *node, struct error *err)
{
    if (found > 0 && node_is_present(node))
        return peer_link_open(core->peers, (struct peer){node->id, node->address}, NO_DEADLINE,
                              err);
    if (found >= 0)
        error_set(err, 503, NODE_UNREACHABLE, "the node is no longer in the cluster");
    return NULL;
}

struct peer_link *owner_connect(const struct core *core, const char *node_id, struct error *err)
{
    struct node node, fresh;
    int found = roster_find(core, node_id, &node, err);
    struct peer_link *link = connect_if_present(core, found, &node, err);
    if (link || found <= 0 || !node_is_present(&node))
        return link;
    /* It may have started again at another address. */
    found = roster_reread(core, node_id, &fresh, &(struct error){0});
    return found > 0 && !text_equal(fresh.address, node.address)
               ? connect_if_present(core, found, &fresh, err)
               : NULL;
}

enum exchange_end owner_exchange(struct peer_link **link, struct http_conn *client,
                                 const json_t *envelope, const struct bytes *body,
                                 struct error *err)
{
    struct http_conn *node = peer_link_conn(*link);
    if (head_pass_request(client, envelope, body, node, err) < 0)
        return EXCHANGE_FAILED;
    enum exchange_end end = exchange_run(client, node, err);
    if (end == EXCHANGE_DONE)
        peer_link_finish(link);
    return end;
}
