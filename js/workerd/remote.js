import './search.js';
import { Task } from '../remote/task.js';

// A call that waits on another request's promise can hang here. workerd bounds each request's connections itself.
Task.callsCooperate = false;

export * from '../remote/api.js';
