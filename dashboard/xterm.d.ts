// The build makes xterm.js from a package. This is what we use of its versions 3.8 to 6.

export interface Xterm {
  readonly cols: number;
  readonly rows: number;
  open(parent: HTMLElement): void;
  write(text: string): void;
  resize(columns: number, rows: number): void;
  focus(): void;
  dispose(): void;
  attachCustomKeyEventHandler(handler: (event: KeyboardEvent) => boolean): void;
  /** Since 3.13. */
  onData?(listener: (text: string) => void): void;
  /** Until 4. */
  on?(name: 'data', listener: (text: string) => void): void;
}

/** Undefined if the build had no package. */
export const Terminal: (new (options: object) => Xterm) | undefined;
