#pragma once

#include "api/call.h"

call_handler handle_sandbox_diff, handle_image_commit;
