/* What a 401's WWW-Authenticate fields ask for. They may offer several schemes. */
#pragma once

#include "base/buf.h"

/* A parameter that is not given is empty. */
struct bearer_challenge {
    struct buf realm, service, scope;
};

void bearer_challenge_free(struct bearer_challenge *challenge);
#define auto_bearer_challenge CLEANUP(bearer_challenge_free) struct bearer_challenge

/* `header` has the values of all those fields, with commas between. Finds the first for Bearer. */
bool bearer_challenge_find(const char *header, struct bearer_challenge *ret);
