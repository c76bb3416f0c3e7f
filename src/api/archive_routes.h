#pragma once

#include "api/call.h"

call_handler handle_snapshot_export, handle_snapshot_import;
