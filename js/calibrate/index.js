import '../ops/index.js';

export * from './api.js';
