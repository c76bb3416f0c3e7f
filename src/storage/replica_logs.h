/*
 * The folders of ended sessions, each as an object that holds a tar. Another node unpacks one into
 * `fetched/` for a while, and links to it from `sessions/`.
 */
#pragma once

#include "core/core.h"

/* Those of this node that have no object yet. */
int logs_upload_all(struct core *core, struct error *err);

int logs_fetch(struct core *core, const struct session *session, struct error *err);

/* Removes the fetched folders that have not been asked for lately. */
void logs_expire_fetched(const struct core *core);
