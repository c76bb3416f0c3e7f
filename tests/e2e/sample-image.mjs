// The one image that most tests of images share, since each further one costs a template.
import {
  busyboxEntries,
  device,
  fifo,
  file,
  folder,
  hardLink,
  makeImage,
  opaque,
  symlink,
  whiteout,
} from './images.mjs';

const PASSWD = 'root:x:0:0::/root:/bin/sh\napp:x:1234:77::/home/app:/bin/sh\n';

/** All that the layers leave below /data. */
export const SURVIVORS = [
  folder('data', { mtime: 1_600_000_000 }),
  file('data/changed', 'new', { mode: 0o640, uid: 5, gid: 6, mtime: 1_650_000_000 }),
  file('data/empty'),
  file('data/setuid', 'x', { mode: 0o4755 }),
  file(`data/${'long-'.repeat(30)}é`, 'far', { uid: 3_000_000, gid: 3_000_001 }),
  file('data/large', Buffer.from(Array.from({ length: 300_000 }, (_, i) => (i * i) % 251))),
  folder('data/sticky', { mode: 0o1777, uid: 9 }),
  folder('data/replaced', { mode: 0o700 }),
  file('data/replaced/fresh', 'fresh'),
  symlink('data/link', '../nowhere', { uid: 7 }),
  fifo('data/pipe', { mode: 0o600 }),
  device('data/null', 'c', 1, 3, { mode: 0o666 }),
  file('data/twin', 'twins'),
];

const LAYERS = [
  [...busyboxEntries(), file('etc/passwd', PASSWD), file('etc/group', 'root:x:0:\nstaff:x:77:\n')],
  ['changed', 'removed', 'replaced/stale'].map((name) => file(`data/${name}`, 'old')),
  [
    whiteout('data/removed'),
    opaque('data/replaced'),
    ...SURVIVORS,
    hardLink('data/twin2', 'data/twin'),
  ],
];
const SETTINGS = { User: 'app', WorkingDir: '/srv/app', Env: ['GREETING=a b=c', 'PATH=/bin'] };

/** However it is compressed, it unpacks to the same file. */
export const makeSample = (options) => makeImage(LAYERS, SETTINGS, options);
export const SAMPLE = makeSample();
