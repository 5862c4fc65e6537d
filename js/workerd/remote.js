import './index.js';
import { Requests } from '../remote/requests.js';

// A call that waits on another request's promise can hang here. workerd bounds each request's connections itself.
Requests.callsShareLimit = false;

export * from '../remote/api.js';
