import '../search/inlined.js';

export * from './api.js';
