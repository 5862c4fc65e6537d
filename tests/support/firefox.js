// Headless Firefox.
import { spawn } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { temporaryFolder } from './folders.js';
import { findProgram, skipUnless } from './needs.js';
import { runnerOf } from './reporting.js';

const FIREFOX = process.env.FIREFOX ?? findProgram('firefox-esr', 'firefox');
export const withoutFirefox = () => skipUnless(FIREFOX, 'Firefox on the PATH, or FIREFOX=/its/path');

/** Loopback never goes through a proxy. Everything else is sent to the given port, which refuses it. */
const preferences = (port) => ({
  'network.proxy.type': 1,
  'network.proxy.http': '127.0.0.1',
  'network.proxy.http_port': port,
  'network.proxy.ssl': '127.0.0.1',
  'network.proxy.ssl_port': port,
  'network.proxy.failover_direct': false,
  'network.proxy.allow_bypass': false,
  'network.dns.disabled': true,
  'network.trr.mode': 5,
  'network.captive-portal-service.enabled': false,
  'network.connectivity-service.enabled': false,
  'app.update.enabled': false,
  'app.normandy.enabled': false,
  'datareporting.policy.dataSubmissionEnabled': false,
  'datareporting.healthreport.uploadEnabled': false,
  'dom.max_script_run_time': 0,
  'privacy.reduceTimerPrecision': false,
});

export const runInFirefox = runnerOf('Firefox', (url, timeout) => {
  const profile = temporaryFolder();
  const settings = Object.entries(preferences(Number(url.port)));
  writeFileSync(
    join(profile, 'user.js'),
    settings.map(([name, value]) => `user_pref("${name}", ${JSON.stringify(value)});\n`).join(''),
  );
  return spawn(FIREFOX, ['--headless', '--no-remote', '--profile', profile, url.href], {
    env: { ...process.env, HOME: profile, MOZ_CRASHREPORTER_DISABLE: '1' },
    stdio: 'ignore',
    timeout,
  });
});
