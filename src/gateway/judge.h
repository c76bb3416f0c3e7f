/* The policy that is in force, and what becomes of open flows when it changes. */
#pragma once

#include "gateway/flow.h"

/* Takes what REPLY_CONFIGURE brings, and ends the flows that it forbids. */
int judge_configure(const json_t *configuration, uint32_t id, struct error *err);

/* What is known of a flow before any of its bytes. */
struct facts judge_first_facts(const struct tuple *tuple);

/* Fills flow->facts and flow->decision, and returns the action. */
enum action judge_flow(struct flow *flow, const struct facts *facts);

/* Dials what flow->decision allows, as flow->upstream_fd. */
enum reply_kind judge_dial(struct flow *flow, struct reply *ret);

/* Whether the guest may look the name up. `ret_rule` says what decided. */
bool judge_name(const char *name, char ret_rule[HOST_NAME_SIZE]);
