/*
 * A TCP connection to a port of the guest, made by the agent: {"op":"connect","port":…}.
 *
 * After the answer the link carries the connection's own bytes, without frames. Either side ends
 * its direction with shutdown. To close the link before the other has done so is to cut the
 * connection; the guest's server then sees a close, or with "resets":true a reset.
 */
#pragma once

#include "keeper/keeper.h"

keeper_operation ports_connect;
