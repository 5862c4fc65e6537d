import './search.js';
import { Task } from '../remote/task.js';

// This runtime is built on workerd.
Task.callsCooperate = false;

export * from '../remote/api.js';
