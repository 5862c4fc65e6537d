// WebKitGTK's own browser, which has Safari's engine. It has no headless mode, so each gets a virtual display.
import { spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { machine } from 'node:os';
import { text } from 'node:stream/consumers';
import { temporaryFolder } from './folders.js';
import { findProgram, skipUnless } from './needs.js';
import { runnerOf } from './reporting.js';

const BROWSER = process.env.MINIBROWSER ?? `/usr/lib/${machine()}-linux-gnu/webkit2gtk-4.1/MiniBrowser`;
const XVFB = findProgram('Xvfb');
export const withoutWebKit = () =>
  skipUnless(
    existsSync(BROWSER) && XVFB,
    'Xvfb and WebKitGTK (Debian: xvfb, webkit2gtk-driver), or MINIBROWSER=/its/path',
  );

export const runInWebKit = runnerOf('WebKit', async (url, timeout) => {
  // Xvfb finds a free display, and writes its number once it is ready.
  const screen = spawn(XVFB, ['-displayfd', '3', '-nolisten', 'tcp'], {
    stdio: ['ignore', 'ignore', 'ignore', 'pipe'],
  });
  const display = `:${(await text(screen.stdio[3])).trim()}`;
  const args = ['--geometry=1000x900', `--proxy=${url.origin}`, `--ignore-host=${url.hostname}`, url.href];
  const env = {
    PATH: process.env.PATH,
    HOME: temporaryFolder(),
    DISPLAY: display,
    NO_AT_BRIDGE: '1',
    DBUS_SESSION_BUS_ADDRESS: 'disabled:',
  };
  return spawn(BROWSER, args, { env, stdio: 'ignore', timeout }).on('exit', () => screen.kill());
});
