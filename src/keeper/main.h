#pragma once

/* The keeper process. The daemon starts one for each machine, as keeper/link.h describes. */
int keeper_main(void);
