#include "engine/qemu_disks.h"

#include "engine/qemu_args.h"
#include "engine/qmp.h"

/* A layer's number names its node and its set of descriptors. The command line has lower sets. */
#define FIRST_FDSET 100

static json_t *node_name(size_t number)
{
    return json_sprintf("l%zu", number);
}

static json_t *fdset_argument(size_t number)
{
    return JSON("{sI}", "fdset-id", (json_int_t)(FIRST_FDSET + number));
}

/* Takes `below`. "backing" is always given, so QEMU never follows a name in a layer's header. */
static int add_layer(struct machine *machine, int fd, json_t *below, bool writable,
                     struct error *err)
{
    size_t number = ++machine->layers_added;
    json_t *file = JSON("{ss ss so}", "driver", "file", "locking", "off", "filename",
                        json_sprintf("/dev/fdset/%zu", FIRST_FDSET + number));
    auto_json *node = JSON("{ss so so so}", "driver", "qcow2", "node-name", node_name(number),
                           "file", file, "backing", below);
    /* QEMU reads its commands a byte at a time, so what is the default is left out. */
    json_object_set_new(node, writable ? "discard" : "read-only",
                        writable ? json_string("unmap") : json_true());
    if (qmp_call_with_fd(machine, "add-fd", fdset_argument(number), fd, err) < 0)
        return -1;
    return qmp_call(machine, "blockdev-add", TAKE(node), err);
}

static int add_nothing(struct machine *machine, struct error *err)
{
    return qmp_call(machine, "blockdev-add",
                    JSON("{ss so sb}", "driver", "null-co", "node-name",
                         node_name(++machine->layers_added), "read-zeroes", true),
                    err);
}

/* With no layers, the slot is empty again. */
int qemu_attach(struct machine *machine, unsigned slot, const int *layers, size_t count,
                struct error *err)
{
    bool writable = AGENT_SLOT_IS_WRITABLE(slot);
    if (count == 0 && add_nothing(machine, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (add_layer(machine, layers[i], i > 0 ? node_name(machine->layers_added) : json_null(),
                      writable && i == count - 1, err) < 0)
            return -1;
    machine->top_layers[slot] = machine->layers_added;
    return qmp_call(machine, "blockdev-reopen",
                    JSON("{s[{ss ss sb so so}]}", "options", "driver", "raw", "discard", "unmap",
                         "read-only", !writable, "node-name", json_sprintf(QEMU_SLOT_NODE, slot),
                         "file", node_name(machine->layers_added)),
                    err);
}

/* QEMU reopens a covered layer for reading, from its set, and then closes its own writable copy. */
int qemu_cover(struct machine *machine, unsigned slot, int top, int reader, struct error *err)
{
    size_t old = machine->top_layers[slot];
    if (add_layer(machine, top, json_null(), true, err) < 0 ||
        qmp_call(machine, "remove-fd", fdset_argument(old), err) < 0 ||
        qmp_call_with_fd(machine, "add-fd", fdset_argument(old), reader, err) < 0)
        return -1;
    machine->top_layers[slot] = machine->layers_added;
    return qmp_call(
        machine, "blockdev-snapshot",
        JSON("{so so}", "node", node_name(old), "overlay", node_name(machine->layers_added)), err);
}
