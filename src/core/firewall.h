/* What a keeper is told about its sandbox's network: the "network" member of a claim or update. */
#pragma once

#include "core/wishes.h"

/* Refuses a wish, already applied to `sandbox`, that names a secret or network it cannot have. */
int firewall_check(struct core *core, const struct sandbox *sandbox,
                   const struct sandbox_wish *wish, struct error *err);

/*
 * Makes it from what is stored now. A secret or a network that was withdrawn is left out, and so is
 * the authority of a sandbox that has none yet.
 */
json_t *firewall_compose(struct core *core, const struct sandbox *sandbox, struct error *err);

void firewall_set_authority(const struct core *core, struct sandbox *sandbox,
                            const json_t *authority);

/* Whether the sandbox may be using the named secret. */
bool firewall_may_use(const struct core *core, const struct sandbox *sandbox, const char *secret);
