#pragma once

#include "base/error.h"

/* Without a gateway, eth0 gets no address, so that whatever tries the network fails at once. */
int interfaces_setup(bool has_gateway, struct error *err);
