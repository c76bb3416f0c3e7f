// A certificate authority for the stand-ins.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { join } from 'node:path';

const REQUEST = 'req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc';

function certify(subject, extensions, ...args) {
  const added = extensions.flatMap((extension) => ['-addext', extension]);
  const all = [...REQUEST.split(' '), '-days', '2', '-subj', `/CN=${subject}`, ...added, ...args];
  execFileSync('openssl', all, { stdio: 'pipe' });
}

export class Authority {
  #issued = 0;

  constructor(dir, name) {
    this.name = `Stand-in ${name} CA`;
    this.file = join(dir, `${name}.pem`);
    this.keyFile = join(dir, `${name}.key`);
    const extensions = ['basicConstraints=critical,CA:TRUE', 'keyUsage=critical,keyCertSign'];
    certify(this.name, extensions, '-keyout', this.keyFile, '-out', this.file);
    this.pem = readFileSync(this.file, 'utf8');
  }

  /** Returns `{ key, cert }` for a server with these names or addresses. */
  issue(names) {
    const stem = `${this.file}.${++this.#issued}`;
    const [key, cert] = [`${stem}.key`, `${stem}.cert`];
    const alternatives = names.map((name) => `${isIP(name) ? 'IP' : 'DNS'}:${name}`);
    const extensions = [`subjectAltName=${alternatives}`, 'extendedKeyUsage=serverAuth'];
    const signer = ['-CA', this.file, '-CAkey', this.keyFile];
    certify('stand-in', extensions, ...signer, '-keyout', key, '-out', cert);
    return { key: readFileSync(key), cert: readFileSync(cert) };
  }
}
