// What needs attention, on whichever page.
import { daemon } from './api.js';
import { h } from './dom.js';
import { bytes, count } from './format.js';
import { href } from './route.js';
import { mono, notice } from './widgets.js';

/** @param {string} text */
const lead = (text) => [h('strong', {}, text), ' '];

/** @param {import('./shell.js').Server} server @param {import('./route.js').Route} route */
export const banners = ({ status: { disk }, approvals }, route) => [
  daemon.isAway &&
    notice(
      'bad',
      lead('The daemon does not answer.'),
      'What you see may be out of date. This page keeps trying.',
    ),
  disk?.low &&
    notice(
      'warn',
      lead("The host's disk is nearly full."),
      `${bytes(disk.freeBytes)} of ${bytes(disk.totalBytes)} is free, and sandboxes are stopped `,
      `to keep ${bytes(disk.reserveBytes)}. Delete snapshots, or run `,
      mono('sandlot gc'),
      '.',
    ),
  approvals.length > 0 &&
    route.section !== 'approvals' &&
    notice(
      'warn',
      lead(`${count(approvals.length, 'command waits', 'commands wait')} for approval.`),
      h('a', { href: href([route.project, 'approvals']) }, 'Review'),
    ),
];
