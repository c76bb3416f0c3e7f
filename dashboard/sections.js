// The dashboard's pages, in the order of the menu.
import { approvalsPage } from './page-approvals.js';
import { auditPage } from './page-audit.js';
import { drivesPage } from './page-drives.js';
import { imagesPage } from './page-images.js';
import { nodesPage } from './page-nodes.js';
import { sandboxPage } from './page-sandbox.js';
import { sandboxesPage } from './page-sandboxes.js';
import { snapshotsPage } from './page-snapshots.js';
import { tokensPage } from './page-tokens.js';
import { usagePage } from './page-usage.js';

/**
 * @type {{id: import('./icons.js').IconName, label: string, key: string, open: (view: View) => Page}[]}
 */
const SECTIONS = [
  {
    id: 'sandboxes',
    label: 'Sandboxes',
    key: 's',
    open: (view) => (view.route.name ? sandboxPage(view) : sandboxesPage(view)),
  },
  { id: 'snapshots', label: 'Snapshots', key: 'n', open: snapshotsPage },
  { id: 'drives', label: 'Drives', key: 'd', open: drivesPage },
  { id: 'images', label: 'Images', key: 'i', open: imagesPage },
  { id: 'approvals', label: 'Approvals', key: 'p', open: approvalsPage },
  { id: 'usage', label: 'Usage', key: 'u', open: usagePage },
  { id: 'audit', label: 'Audit log', key: 'a', open: auditPage },
  { id: 'tokens', label: 'Tokens', key: 't', open: tokensPage },
  { id: 'nodes', label: 'Nodes', key: 'o', open: nodesPage },
];

/** @param {Status} status */
export const sectionsFor = ({ node, token }) =>
  SECTIONS.filter(({ id }) => id !== 'nodes' || (node && token.kind === 'admin'));
