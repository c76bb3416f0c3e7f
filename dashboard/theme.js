// Light or dark: the system's, unless the user has chosen the other.

const KEY = 'sandlot.theme';

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(KEY) ?? '';
}

export function switchTheme() {
  const other = matchMedia('(prefers-color-scheme: dark)').matches ? 'light' : 'dark';
  if (localStorage.getItem(KEY) === other) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, other);
  applyTheme();
}
