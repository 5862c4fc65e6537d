import './index.js';
import { Requests } from '../remote/requests.js';

// This runtime is built on workerd.
Requests.callsShareLimit = false;

export * from '../remote/api.js';
