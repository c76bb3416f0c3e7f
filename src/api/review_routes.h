#pragma once

#include "api/call.h"

call_handler handle_sandbox_diff;
