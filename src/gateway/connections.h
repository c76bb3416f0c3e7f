/*
 * The guest's TCP. Its SYN is held while we decide and, if the address alone decides, while we
 * dial. So connect() fails in the guest just as it would on a wire.
 */
#pragma once

#include "gateway/packet.h"

void connections_begin(const struct packet *syn);

/* Hands a socket from the listener to the flow that released its SYN. Takes it. */
void connections_adopt(int fd, uint16_t guest_port);
