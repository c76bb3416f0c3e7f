/* The guest's UDP. Each pair of ports gets a connected socket, until it falls idle. */
#pragma once

#include "gateway/packet.h"

void datagrams_receive(const struct tuple *tuple, struct bytes payload);
