// The form for a sandbox's network policy. Nothing applies before it is saved.
import { OWN, SANDBOXES } from './api.js';
import { action, button, checkbox, field } from './controls.js';
import { ask } from './dialog.js';
import { h, patch } from './dom.js';
import { words } from './format.js';
import { describePolicy, draftOf, requestOf, rulesOf } from './policy.js';
import { toast } from './toast.js';
import { untrusted } from './untrusted.js';
import { badge, explain, notice, panel } from './widgets.js';

/** @typedef {import('./policy.js').Draft} Draft */

const MODES = { 'allow-all': 'Allow all', custom: 'Only these', 'deny-all': 'Deny all' };

/** @param {string[]} rules */
function ruleList(rules) {
  const items = rules.slice(0, 20).map((rule) => h('li', {}, untrusted(rule)));
  return h('ul', {}, items, rules.length > 20 && h('li', {}, `and ${rules.length - 20} more`));
}

/** @param {TabView} view */
export function policyEditor(view) {
  const path = `${SANDBOXES}/${view.route.name}`;
  /** @param {number} rows @param {string} placeholder */
  const area = (rows, placeholder) =>
    h('textarea', { class: 'mono', spellcheck: 'false', rows, placeholder });
  const domains = area(6, 'github.com\n*.example.com');
  const allowed = area(2, '203.0.113.0/24');
  const denied = area(2, '');
  const radios = Object.keys(MODES).map((value) =>
    h('input', { type: 'radio', name: 'mode', value }),
  );
  const lists = h(
    'div',
    { class: 'stack' },
    field('Domains', domains, 'For TLS, on any port. One on each line.'),
    field('Allowed ranges', allowed, 'For plain HTTP, SSH and UDP.'),
    field('Denied ranges', denied),
  );
  const state = h('span');
  const notes = h('div', { class: 'stack' });
  const buttons = h('div', { class: 'row' });
  /** What the form was filled from. */
  let base = draftOf(view.now().sandbox.networkPolicy);
  /** @type {unknown} */
  let problem;

  /** @returns {Draft} */
  const read = () => ({
    mode: radios.find(({ checked }) => checked)?.value ?? 'custom',
    domains: words(domains.value),
    allowed: words(allowed.value),
    denied: words(denied.value),
  });

  /** @param {Draft} a @param {Draft} b */
  const differ = (a, b) => JSON.stringify(requestOf(a)) !== JSON.stringify(requestOf(b));

  /** @param {Draft} draft */
  function fill(draft) {
    for (const radio of radios) radio.checked = radio.value === draft.mode;
    domains.value = draft.domains.join('\n');
    allowed.value = draft.allowed.join('\n');
    denied.value = draft.denied.join('\n');
    problem = undefined;
    draw();
  }

  const revert = () => fill((base = draftOf(view.now().sandbox.networkPolicy)));

  /** @param {object} networkPolicy */
  async function store(networkPolicy) {
    const { sandbox } = await view.api.change('PATCH', path, { networkPolicy });
    view.now().sandbox = sandbox;
    revert();
    toast('The policy is in force.');
  }

  /** @returns {Promise<Policy | undefined>} */
  const fetchPolicy = async () => (await view.api.get(path)).sandbox.networkPolicy;

  /**
   * What a save would take from `policy` that the form does not show.
   * @param {Policy} [policy]
   */
  function losses(policy) {
    const rules = rulesOf(policy);
    const change = `The policy has been changed elsewhere, to “${describePolicy(policy)}”.`;
    return [
      differ(base, draftOf(policy)) && h('p', {}, `${change} Saving replaces that.`),
      rules.length > 0 && [
        h('p', {}, 'The values of these rules cannot be read back, so saving removes them.'),
        ruleList(rules),
      ],
    ].filter(Boolean);
  }

  async function save() {
    const request = requestOf(read());
    const content = losses(await fetchPolicy());
    if (content.length > 0) {
      return ask({
        title: 'Replace the policy?',
        verb: 'Replace',
        destroys: true,
        content,
        submit: () => store(request),
      });
    }
    await store(request).catch((error) => {
      problem = error;
      draw();
    });
  }

  async function suggest() {
    const suggestion = await view.api.get(`${OWN}/sandboxes/${view.route.name}/network-suggestion`);
    const { mode = 'custom', allow = [], subnets = {} } = suggestion.networkPolicy;
    fill({ mode, domains: allow, allowed: subnets.allow ?? [], denied: read().denied });
    if (!suggestion.complete) toast('It used more than is recorded, so this list is not whole.');
  }

  async function editJson() {
    const seen = await fetchPolicy();
    const lost = losses(seen);
    const text = JSON.stringify(requestOf(read()), null, 2);
    const source = h(
      'textarea',
      { name: 'json', class: 'mono', rows: 14, spellcheck: 'false' },
      text,
    );
    const hint = 'It replaces the whole policy, rules included. Write out those that are to stay.';
    ask({
      title: 'The policy as JSON',
      verb: 'Save',
      content: [
        field('Policy', source, hint),
        lost.length > 0 && [
          notice('warn', lost),
          checkbox('Replace it anyway', { required: true }),
        ],
      ],
      async submit({ json }) {
        const request = JSON.parse(json);
        // The API would take it for no change.
        if (request === null) throw new Error('null is not a policy');
        if (JSON.stringify(await fetchPolicy()) !== JSON.stringify(seen)) {
          throw new Error('the policy has been changed elsewhere; copy your text, and start again');
        }
        await store(request);
      },
    });
  }

  function draw() {
    const { networkPolicy, secrets = [], networkId } = view.now().sandbox;
    const isEdited = differ(read(), base);
    const rules = rulesOf(networkPolicy);
    lists.hidden = read().mode !== 'custom';
    patch(state, isEdited && badge('Not saved', 'warn'));
    patch(
      notes,
      rules.length > 0 && h('div', {}, h('h3', {}, 'Rules'), ruleList(rules)),
      secrets.length > 0 && h('div', {}, h('h3', {}, 'Secrets'), secrets.join(', ')),
      networkId && h('div', {}, h('h3', {}, 'Private network'), networkId),
      differ(base, draftOf(networkPolicy)) &&
        notice('warn', 'The policy has been changed elsewhere. Saving replaces that.'),
      problem !== undefined && notice('bad', explain(problem)),
    );
    patch(
      buttons,
      view.mayWrite && [
        action('Save', save, { class: 'primary', disabled: !isEdited }),
        button('Revert', revert, { disabled: !isEdited }),
        action('Suggest', suggest, { class: 'quiet', title: 'List what this sandbox has used' }),
        action('JSON', editJson, { class: 'quiet', title: 'Edit as JSON, with rules' }),
      ],
    );
  }

  fill(base);
  view.watch(({ sandbox }) => {
    const isOutdated = differ(base, draftOf(sandbox.networkPolicy));
    if (isOutdated && !differ(read(), base)) revert();
    else draw();
  });

  const choices = Object.values(MODES).map((label, at) => h('label', {}, radios[at], label));
  const form = h(
    'fieldset',
    { class: 'stack padded', disabled: !view.mayWrite, oninput: draw },
    h('div', { class: 'segments', role: 'radiogroup', 'aria-label': 'Policy' }, choices),
    lists,
    notes,
    buttons,
  );
  return {
    node: panel('Policy', state, form),
    /**
     * Adds to the form.
     * @param {'domains' | 'allowed'} list @param {string} entry
     */
    allow(list, entry) {
      const draft = read().mode === 'custom' ? read() : draftOf({ mode: 'custom' });
      fill({ ...draft, [list]: [...new Set([...draft[list], entry])] });
      buttons.querySelector('button')?.focus();
    },
  };
}
