#pragma once

#include "api/call.h"
#include "http/websocket.h"

/* Runs one terminal in call->session over the socket, from its start message to its end. */
void terminal_serve(struct call *call, struct websocket *socket);
