// Lets xterm.js draw under the content security policy. It makes <style> elements and style
// attributes, which the policy forbids; these do the same through the CSS object model.

class AdoptedStyle extends HTMLElement {
  #sheet = new CSSStyleSheet();

  connectedCallback() {
    document.adoptedStyleSheets = [...document.adoptedStyleSheets, this.#sheet];
  }

  disconnectedCallback() {
    document.adoptedStyleSheets = document.adoptedStyleSheets.filter((it) => it !== this.#sheet);
  }

  /** @param {string} rules */
  set textContent(rules) {
    this.#sheet.replaceSync(rules);
  }

  /**
   * As version 3 sets them.
   * @param {string} rules
   */
  set innerHTML(rules) {
    this.#sheet.replaceSync(rules);
  }
}

/** @this {HTMLElement} @param {string} name @param {string} value */
function setAttribute(name, value) {
  if (name === 'style') this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
}

customElements.define('adopted-style', AdoptedStyle);

const create = document.createElement.bind(document);
Object.assign(document, {
  /** @param {string} tag */
  createElement(tag) {
    if (tag === 'style') return create('adopted-style');
    return tag === 'span' ? Object.assign(create(tag), { setAttribute }) : create(tag);
  },
});

// Version 3 empties a row by giving it no markup. Any other markup is still refused.
Object(window).trustedTypes?.createPolicy('default', {
  createHTML: (/** @type {string} */ markup) => (markup === '' ? markup : null),
});
