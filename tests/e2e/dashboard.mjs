// Drives the dashboard in headless Chromium, and fails a test in which a page misbehaves.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { after, before } from 'node:test';
import { describeHome, OWN, PATIENCE_MS, succeeded } from './harness.mjs';

const { env } = process;
const CHROMIUM = env.PATH.split(':')
  .flatMap((folder) => ['chromium', 'chromium-browser'].map((name) => join(folder, name)))
  .find(existsSync);
// Ubuntu's is a snap, which does not start in the tests' namespaces.
const WORKS = CHROMIUM && spawnSync(CHROMIUM, ['--version']).status === 0;
const NO_CHROMIUM = 'there is no chromium on PATH that starts';
const PATIENCE = Number(env.SANDLOT_TEST_PATIENCE ?? PATIENCE_MS);

/** A name of somebody else's, which the browser takes to be this machine. */
export const REBOUND = 'rebound.test';

const FLAGS = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  `--host-resolver-rules=MAP ${REBOUND} 127.0.0.1`,
];

async function launchChromium() {
  assert.ok(WORKS, NO_CHROMIUM);
  const { chromium } = await import('playwright-core');
  return chromium.launch({ executablePath: CHROMIUM, args: FLAGS });
}

/** One profile of the browser, with one tab. */
class Visitor {
  constructor(home, page) {
    Object.assign(this, { home, page, context: page.context(), faults: [] });
    this.main = page.getByRole('main');
    this.dialog = page.getByRole('dialog');
    page.on('pageerror', (error) => this.faults.push(error.stack));
    page.on('dialog', (dialog) => this.faults.push(dialog.message()) && dialog.dismiss());
  }

  async signIn(holder = this.home) {
    await this.page.goto((await holder.call('POST', `${OWN}/dashboard/links`)).url);
    await this.page.getByRole('navigation', { name: 'Sections' }).waitFor();
  }

  /** Returns once the page has begun to show the place. */
  go(place) {
    return this.page.evaluate(async (hash) => {
      if (location.hash === hash) return;
      location.hash = hash;
      await new Promise((resolve) => addEventListener('hashchange', resolve, { once: true }));
    }, `#/${place}`);
  }

  /** Waits for something to be shown that holds `text`. */
  sees(text, within = this.page) {
    return within.getByText(text).filter({ visible: true }).first().waitFor();
  }

  row(text) {
    return this.page.locator('[data-row]').filter({ hasText: text, visible: true });
  }

  press(name, within = this.main) {
    return within.getByRole('button', { name, exact: true }).click();
  }

  /** Fills in the open dialog by its labels, and submits it. */
  async submit(verb, fields = {}) {
    for (const [label, value] of Object.entries(fields)) {
      const control = this.dialog.getByLabel(label).first();
      if (typeof value === 'boolean') await control.setChecked(value);
      else if (await control.evaluate((it) => it.matches('select')))
        await control.selectOption(value);
      else await control.fill(value);
    }
    await this.press(verb, this.dialog);
  }

  /** The same, and waits for its success. */
  async complete(verb, fields) {
    const form = await this.dialog.elementHandle();
    await this.submit(verb, fields);
    const problem = await this.page.waitForFunction(
      (it) => !it.open || it.querySelector('[role=alert]').textContent,
      form,
    );
    assert.equal(await problem.jsonValue(), true);
  }

  async openShell(name) {
    await this.go(`default/sandboxes/${name}/terminal`);
    await this.press('Open a shell');
    await this.untilScreen(/\$\s/);
  }

  /** Pastes a line into the terminal, which is quicker than a round trip for each key. */
  async type(line) {
    await this.page.evaluate((text) => {
      const clipboardData = new DataTransfer();
      clipboardData.setData('text/plain', text);
      document.activeElement.dispatchEvent(new ClipboardEvent('paste', { clipboardData }));
    }, line);
    await this.page.keyboard.press('Enter');
  }

  /** Returns the match. */
  async untilScreen(pattern) {
    const rows = this.page.locator('.xterm-rows > div').filter({ hasText: pattern });
    return (await rows.last().textContent()).match(pattern);
  }
}

async function openProfile(browser, home, wishes) {
  const context = await browser.newContext({ locale: 'en-GB', ...wishes });
  context.setDefaultTimeout(PATIENCE);
  const visitor = new Visitor(home, await context.newPage());
  await context.exposeFunction('noteViolation', (text) => visitor.faults.push(text));
  await context.addInitScript(() =>
    addEventListener('securitypolicyviolation', (event) =>
      window.noteViolation(`${event.violatedDirective}: ${event.blockedURI} ${event.sample}`),
    ),
  );
  return visitor;
}

export const NEEDS_BROWSER = { skip: !WORKS && !env.CI && NO_CHROMIUM };

/** A `Visitor` who is not signed in, with a browser for this one test. */
export async function visitAlone(t, home) {
  const browser = await launchChromium();
  t.after(() => browser.close());
  return openProfile(browser, home);
}

/** A `describeHome` with a browser. Its tests also get these ways to a `Visitor`. */
export function describeDashboard(name, settings, define) {
  function defineAll(home) {
    let browser, shared;
    before(async () => (browser = await launchChromium()));
    after(() => browser?.close());

    /** A new profile, which is not signed in. */
    async function visit(t, wishes) {
      const visitor = await openProfile(browser, home, wishes);
      t.after(async () => {
        await visitor.context.close();
        assert.deepEqual(visitor.faults, []);
      });
      return visitor;
    }

    /** A new profile, signed in with the token of `holder`. */
    async function enter(t, holder, wishes) {
      const visitor = await visit(t, wishes);
      await visitor.signIn(holder);
      return visitor;
    }

    /** The one profile that tests share, at the list of sandboxes. */
    async function resume(t) {
      if (!shared) await (shared = await openProfile(browser, home)).signIn();
      await shared.go('default/sandboxes');
      t.after(() => assert.deepEqual(shared.faults.splice(0), []));
      return shared;
    }
    define(home, { visit, enter, resume });
  }
  describeHome(name, settings, defineAll, NEEDS_BROWSER);
}

/** The link as a user gets it. */
export const linkFromCli = async (home) => succeeded(await home.cli(['dashboard', '--no-open']));
