import './ops.js';

export * from '../calibrate/api.js';
