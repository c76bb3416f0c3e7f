// What stands between a sandbox and the host, in plain words.
import { badge } from './widgets.js';

/** @param {string} isolation @param {string} [engine] */
export function describeIsolation(isolation, engine) {
  if (isolation === 'container') {
    const meaning = "Shares the host's kernel, so it isolates less than a microVM.";
    return { label: 'Container', meaning };
  }
  if (engine === 'qemu-emulated') {
    const meaning = 'Has its own kernel. Without KVM, CPU-bound work is 15 to 25 times slower.';
    return { label: 'Emulated microVM', meaning };
  }
  const on = { firecracker: ', on Firecracker', 'qemu-kvm': ', on QEMU with KVM' }[engine ?? ''];
  return { label: 'MicroVM', meaning: `Has its own kernel${on ?? ''}.` };
}

/** @param {string} isolation @param {string} [engine] */
export function isolationBadge(isolation, engine) {
  const { label, meaning } = describeIsolation(isolation, engine);
  return badge(label, isolation === 'container' ? 'warn' : 'info', meaning);
}
