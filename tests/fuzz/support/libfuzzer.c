/* Hands the one target that is linked in to libFuzzer. */
#include <signal.h>

#include "fuzz.h"
#include "mutate_json.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t len, size_t max, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t len, size_t max);

/* libFuzzer's own limit is on the wall clock, which says little on a busy machine. */
static void end_in_order(int number)
{
    raise(SIGUSR1);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    signal(SIGXCPU, end_in_order);
    fuzz_open(fuzz_targets);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    fuzz_run(fuzz_targets, bytes_of(data, len));
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t len, size_t max, unsigned seed)
{
    auto_buf changed = {0};
    if (seed % 2 || !mutate_json(bytes_of(data, len), seed / 2, LLVMFuzzerMutate, &changed) ||
        changed.len > max)
        return LLVMFuzzerMutate(data, len, max);
    memcpy(data, changed.data, changed.len);
    return changed.len;
}
