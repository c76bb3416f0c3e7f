#pragma once

#include "api/call.h"

call_handler handle_node_list, handle_node_drain, handle_node_undrain, handle_node_forget;
