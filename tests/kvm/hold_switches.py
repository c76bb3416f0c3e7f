"""Keeps nest.sh's kernel from patching its busiest code while the tests run.

KVM does that as its first machine comes and its last one goes, and likewise for vCPUs with no local
APIC or a disabled one. Under QEMU 7.2 the other CPU may then run a stale copy, and the kernel
panics. So a child holds one of each, and never runs them.
"""

import os
import signal
import struct
from fcntl import ioctl

CREATE_VM, CREATE_VCPU, CREATE_IRQCHIP, SET_MSRS = 0xAE01, 0xAE41, 0xAE60, 0x4008AE89
APIC_BASE = 0x1B

kvm = os.open("/dev/kvm", os.O_RDWR)
ioctl(ioctl(kvm, CREATE_VM, 0), CREATE_VCPU, 0)
with_apics = ioctl(kvm, CREATE_VM, 0)
ioctl(with_apics, CREATE_IRQCHIP, 0)
# A new APIC is disabled in software. The second is disabled in hardware too.
ioctl(with_apics, CREATE_VCPU, 0)
ioctl(ioctl(with_apics, CREATE_VCPU, 1), SET_MSRS, struct.pack("IIIIQ", 1, 0, APIC_BASE, 0, 0))
if os.fork() == 0:
    signal.pause()
