/* The API's objects. Clients reject null in an optional member, so what is absent is left out. */
#pragma once

#include "base/json.h"
#include "keeper/record.h"
#include "sandbox/sandboxes.h"

json_t *shape_sandbox(const struct sandbox *sandbox);
/* Asks the keeper of one that runs for its traffic, so no store connection should be held. */
json_t *shape_session(const struct core *core, const struct session *session);
json_t *shape_snapshot(const struct core *core, const struct snapshot *snapshot);
json_t *shape_command(const struct record_reader *record);

/* {sandbox, session, routes, resumed} */
json_t *shape_view(const struct core *core, const struct sandbox_view *view);

json_t *shape_team(const struct team *team);
json_t *shape_project(const struct project *project, const char *team_name);
json_t *shape_token(const struct token *token, const char *project_name);
json_t *shape_secret(const struct secret *secret);
/* Takes the array of names. */
json_t *shape_network(const struct network *network, json_t *projects);
