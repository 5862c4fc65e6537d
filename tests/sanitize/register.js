// Given to `node --import`, this runs any program on the builds that `make sanitize` makes.
//
// A kernel that touches a byte that is not its own throws an error that starts "AddressSanitizer". One that does
// something undefined traps with "unreachable". Either way the stack names the C function.
import { register } from 'node:module';

process.env.EMBAG_SANITIZED = '1';
register('./hooks.js', import.meta.url);
// Only now, since it imports the modules that the hook replaces.
await import('./blocks.js');
