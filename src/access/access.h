/*
 * Tokens. Each is shaped as a JWT, because the official clients read their team and project from
 * it, but it is checked by its hash in the store. So it can be revoked, and no key can forge one.
 */
#pragma once

#include "core/core.h"

#define DEFAULT_PROJECT "default"

/* Makes the first team and project, and a token for each token file that lacks a valid one. */
int access_bootstrap(struct core *core, struct error *err);

int access_check(struct core *core, const char *secret, struct token *ret, struct error *err);
/* The same for a token that was checked earlier, and may have ended since. */
int access_recheck(struct core *core, const char *token_id, struct token *ret, struct error *err);

bool token_is_admin(const struct token *token);
/* Such a token reaches no project. */
bool token_is_for_metrics(const struct token *token);
bool token_may_write(const struct token *token);
bool token_reaches(const struct token *token, const struct project *project);

/* Finds a project by id or name, or for NULL the token's own. One out of reach is 403. */
int access_project(struct core *core, const struct token *token, const char *name,
                   struct project *ret, struct error *err);

/* All the projects that the token reaches, by name. */
int access_list_projects(struct core *core, const struct token *token, struct db_rows *into,
                         struct error *err);

struct token_wish {
    const char *name, *kind;
    const char *project, *team; /* at most one; with neither, the default project */
    int64_t lifetime_ms;        /* 0 for ever */
};

int token_create(struct core *core, const struct token_wish *wish, struct token *ret,
                 struct buf *secret, struct error *err);
int token_revoke(struct core *core, const char *id, struct token *ret, struct error *err);
