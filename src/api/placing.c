#include "api/placing.h"

#include "api/forward.h"
#include "base/text.h"
#include "cluster/roster.h"
#include "sandbox/regions.h"
#include "sandbox/sandboxes.h"
#include "sandbox/stranded.h"

enum {
    DECLINED,
    ANSWERED
};

bool call_needs_placing(const struct call *call)
{
    return in_cluster(call->core) && !call_is_forwarded(call);
}

static int ask(struct call *call, const char *node_id, call_handler *start_here, struct error *err)
{
    if (!text_equal(node_id, call->core->node_id))
        return forward_start(call, node_id, err);
    if (start_here(call, err) == 0)
        return ANSWERED;
    return text_equal(err->code, "no_capacity") ? DECLINED : -1;
}

static bool was_asked(const struct strings *asked, const char *node_id)
{
    for (size_t i = 0; i < asked->count; i++)
        if (text_equal(asked->items[i], node_id))
            return true;
    return false;
}

static int ask_chosen(struct call *call, const struct placement_wish *wish, struct strings *asked,
                      call_handler *start_here, struct error *err)
{
    auto_strings chosen = {0};
    if (placement_choose(call->core, wish, &chosen, err) < 0)
        return -1;
    for (size_t i = 0; i < chosen.count; i++) {
        if (was_asked(asked, chosen.items[i]))
            continue;
        strings_add(asked, chosen.items[i]);
        int outcome = ask(call, chosen.items[i], start_here, err);
        if (outcome != DECLINED)
            return outcome;
    }
    return DECLINED;
}

static int fail_no_room(const struct placement_wish *wish, bool has_asked, struct error *err)
{
    auto_buf names = {0};
    for (size_t i = 0; i < json_array_size(wish->regions); i++)
        buf_printf(&names, "%s%s", i > 0 ? ", " : "",
                   json_string_value(json_array_get(wish->regions, i)));
    if (!has_asked)
        return fail(err, 429, "no_capacity", "no node is ready in %s", names.data);
    struct error last = *err;
    return fail(err, 429, "no_capacity", "no node has room in %s; the last one: %s", names.data,
                last.message);
}

static int refresh(const struct core *core, struct error *err)
{
    auto_db db = store_read(core->store);
    return roster_refresh(core, db, err);
}

/* A region is passed over, or the start refused, only by a roster that is new. */
static int place(struct call *call, const struct placement_wish *wish, call_handler *start_here,
                 struct error *err)
{
    auto_strings asked = {0};
    auto_placement_wish preferred = *wish;
    preferred.regions = JSON("[O]", json_array_get(wish->regions, 0));
    int outcome = ask_chosen(call, &preferred, &asked, start_here, err);
    struct error failure;
    if (outcome == DECLINED && refresh(call->core, &failure) < 0) {
        *err = failure;
        return -1;
    }
    if (outcome == DECLINED)
        outcome = ask_chosen(call, wish, &asked, start_here, err);
    return outcome == DECLINED ? fail_no_room(wish, asked.count > 0, err) : MIN(outcome, 0);
}

int place_create(struct call *call, const struct sandbox_wish *wish, const char *source,
                 call_handler *start_here, struct error *err)
{
    auto_view model = {0};
    auto_placement_wish placement = {0};
    char region[WORD_SIZE];
    if ((source && sandbox_get(call->core, call->project.id, source, &model, err) < 0) ||
        regions_for_create(call->core, &call->project, wish, source ? &model.sandbox : NULL,
                           &placement, region, err) < 0)
        return -1;
    /* A node in a failover region would take its own for the default. */
    if (!source && !wish->region)
        json_put_text(call->body, "region", region);
    return place(call, &placement, start_here, err);
}

int place_resume(struct call *call, const char *name, call_handler *start_here, struct error *err)
{
    struct core *core = call->core;
    auto_view view = {0};
    if (sandbox_get(core, call->project.id, name, &view, err) < 0)
        return -1;
    /* Its own node knows whether it runs, and if it is ending, has its layers. */
    if (!view.session.stopped_at) {
        int outcome = ask(call, view.session.node_id, start_here, err);
        if (outcome != DECLINED)
            return MIN(outcome, 0);
    }
    if ((!text_equal(view.session.status, "stopped") &&
         (stranded_await(core, view.session.id, err) < 0 ||
          sandbox_get(core, call->project.id, name, &view, err) < 0)))
        return -1;
    /* Any node can say why it cannot be resumed, but may find that by now it can. */
    if (!view.session.stopped_at || !*view.sandbox.snapshot_id || view.sandbox.snapshot_gone) {
        int outcome = ask(call, core->node_id, start_here, err);
        if (outcome != DECLINED)
            return MIN(outcome, 0);
        if (sandbox_get(core, call->project.id, name, &view, err) < 0)
            return -1;
    }
    auto_placement_wish placement = {0};
    if (regions_for_resume(core, &view.sandbox, &placement, err) < 0)
        return -1;
    return place(call, &placement, start_here, err);
}
