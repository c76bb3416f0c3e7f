/* Teams and their projects. Wherever a name is taken, an id will do. */
#pragma once

#include "core/core.h"

int team_get(struct db *db, const char *name, struct team *ret, struct error *err);
int team_create(struct core *core, const char *name, struct team *ret, struct error *err);
int team_delete(struct core *core, const char *name, struct team *ret, struct error *err);

/* Returns 1 if there is one, and 0 if not. */
int project_find(struct db *db, const char *name, struct project *ret, struct error *err);

/* For a transaction that adds to a project, which may have gone since the request began. */
int project_check_exists(struct db *db, const char *id, struct error *err);

/* Changes a project's settings, inside the transaction that stores it. */
typedef int project_editor(struct project *project, void *context, struct error *err);

int project_create(struct core *core, const char *name, const char *team, project_editor *edit,
                   void *context, struct project *ret, struct error *err);
int project_update(struct core *core, const char *name, project_editor *edit, void *context,
                   struct project *ret, struct error *err);

/* Takes its tokens, secrets, grants and usage with it. */
int project_delete(struct core *core, const char *name, struct project *ret, struct error *err);

/* Makes a team and a project of that name, unless the project exists. */
int projects_create_default(struct core *core, const char *name, struct error *err);
