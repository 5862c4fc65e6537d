// The client of dropped-replies.test.js.
import { argv } from 'node:process';
import { load } from '../../js/index.js';
import { open } from '../../js/remote/index.js';

const host = argv[2];
const codeOf = ({ code }) => code;

const items = (await open(`${host}/items`)).table();
await (await fetch(`${host}/expire`)).text();
await items.bag([3]);
const codes = [
  await open(`${host}/other`).catch(codeOf),
  await load(`${host}/other`).catch(codeOf),
  await load(`${host}/missing`).catch(codeOf),
];
console.log(JSON.stringify({ codes, endings: await (await fetch(`${host}/ended`)).json() }));
