import js from '@eslint/js';
import globals from 'globals';

export default [
  { ignores: ['build/'] },
  js.configs.recommended,
  { rules: { eqeqeq: 'error', 'no-var': 'error', 'prefer-const': 'error' } },
  { ignores: ['dashboard/**'], languageOptions: { globals: globals.nodeBuiltin } },
  { files: ['**/*.cjs'], languageOptions: { globals: globals.node } },
  // The tests send functions to the browser.
  {
    files: ['dashboard/**/*.js', 'tests/e2e/dashboard*.mjs'],
    languageOptions: { globals: globals.browser },
  },
  {
    files: ['dashboard/**/*.js'],
    rules: {
      'no-restricted-properties': [
        'error',
        ...['innerHTML', 'outerHTML', 'insertAdjacentHTML', 'srcdoc'].map((property) => ({
          property,
          message: "A guest's text must stay text: build nodes with h().",
        })),
      ],
    },
  },
];
