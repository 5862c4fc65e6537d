// Runs a list of kernel jobs over a batch, a piece of the batch at a time.
import { SLACK_BYTES } from '../../generated/ops.js';
import { kernelsAt, view, write } from './kernels.js';
import { ARRAYS } from './tensors.js';
import { PIECE_BYTES, sum } from './workspace.js';

/** @import { Job } from './jobs.js' */
/** @import { Data, DType } from './tensors.js' */
/** @import { Workspace } from './workspace.js' */
/**
 * @typedef {{ dtype: DType, count: number, slot: number }} Buffer `count` values for each sample, in a numbered slot
 * @typedef {{ job: Job, buffers: Buffer[] }} Step it reads each of its buffers but the last, which it writes
 */

/** The matrix kernel is at its best on a multiple of this many samples. */
const SAMPLE_GROUP = 16;

/** @param {Buffer} buffer */
export const sampleBytes = ({ dtype, count }) => ARRAYS[dtype].BYTES_PER_ELEMENT * count;

export class Program {
  #steps;
  #inputs;
  #outputs;
  /** For one sample. @type {number[]} */
  #slotBytes = [];
  #scratchBytes = 0;
  #pieceSamples;

  /**
   * @param {Step[]} steps
   * @param {Buffer[]} inputs
   * @param {Buffer[]} outputs
   */
  constructor(steps, inputs, outputs) {
    this.#steps = steps;
    this.#inputs = inputs;
    this.#outputs = outputs;
    for (const buffer of inputs) this.#makeRoom(buffer);
    for (const { job, buffers } of steps) {
      this.#makeRoom(buffers[buffers.length - 1]);
      this.#scratchBytes = Math.max(this.#scratchBytes, job.scratchBytes);
    }
    const bytes = sum(this.#slotBytes);
    const groups = Math.round(PIECE_BYTES / SAMPLE_GROUP / bytes);
    // Larger samples still go a few at a time, since small images with many channels have large weights to share.
    this.#pieceSamples = groups * SAMPLE_GROUP || Math.min(SAMPLE_GROUP, Math.ceil((2 * PIECE_BYTES) / bytes));
  }

  /** The weights that the steps use. */
  get weights() {
    return this.#steps.flatMap(({ job }) => job.weights ?? []);
  }

  /**
   * Returns the workspace's scratch, then the slots.
   * @param {Workspace} workspace
   * @param {number} samples
   * @param {string} owner
   */
  reserve(workspace, samples, owner) {
    const piece = Math.min(samples, this.#pieceSamples);
    const sizes = [this.#scratchBytes];
    for (const bytes of this.#slotBytes) sizes.push(bytes * piece + SLACK_BYTES);
    return workspace.reserve(sizes, owner);
  }

  /**
   * @param {Workspace} workspace
   * @param {number} samples
   * @param {Data[]} inputs
   * @param {Data[]} outputs
   * @param {string} owner
   * @returns {boolean} false if a NaN was to be quantized
   */
  run(workspace, samples, inputs, outputs, owner) {
    const blocks = this.reserve(workspace, samples, owner);
    const kernels = kernelsAt(blocks[0]);
    const blockOf = (/** @type {Buffer} */ { slot }) => blocks[slot + 1];
    for (let done = 0; done < samples; done += this.#pieceSamples) {
      const piece = Math.min(samples - done, this.#pieceSamples);
      this.#inputs.forEach((buffer, i) => {
        const { dtype, count } = buffer;
        write(
          blockOf(buffer),
          dtype,
          piece === samples ? inputs[i] : inputs[i].subarray(done * count, (done + piece) * count),
        );
      });
      for (const { job, buffers } of this.#steps) {
        const used = buffers.map(blockOf);
        if (job.scratchBytes) used.push(blocks[0]);
        if (job.weights) used.push(...job.weights.blocks);
        for (let i = 0; i < used.length; i++) job.fields[job.buffers[i]] = used[i].address;
        if (kernels.run(job.kernel, job.write, job.fields, piece)) return false;
      }
      this.#outputs.forEach((buffer, i) => {
        outputs[i].set(view(blockOf(buffer), buffer.dtype, piece * buffer.count), done * buffer.count);
      });
    }
    return true;
  }

  /** @param {Buffer} buffer */
  #makeRoom(buffer) {
    this.#slotBytes[buffer.slot] = Math.max(this.#slotBytes[buffer.slot] ?? 0, sampleBytes(buffer));
  }
}
