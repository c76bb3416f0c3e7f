/* What a keeper is told about its sandbox's network: the "network" member of a claim or update. */
#pragma once

#include "core/core.h"

/* The secret that `credentials: {npm: true}` attaches. */
#define NPM_SECRET "npm"

/* What a create or an update has set. The rest may name what has been withdrawn since. */
struct firewall_changes {
    bool network, policy, npm, secrets;
};

/* Refuses changes, already made to `sandbox`, that name a secret or network it cannot have. */
int firewall_check(struct core *core, const struct sandbox *sandbox,
                   struct firewall_changes changes, struct error *err);

/*
 * Makes it from what is stored now. A secret or a network that was withdrawn is left out, and so is
 * the authority of a sandbox that has none yet.
 */
json_t *firewall_compose(struct core *core, const struct sandbox *sandbox, struct error *err);

void firewall_set_authority(const struct core *core, struct sandbox *sandbox,
                            const json_t *authority);

/* Whether the sandbox may be using the named secret. */
bool firewall_may_use(const struct core *core, const struct sandbox *sandbox, const char *secret);
