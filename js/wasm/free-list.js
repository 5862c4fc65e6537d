/** The unused ranges of one memory, in order, with neighbours merged. */
export class FreeList {
  #ranges;

  /** @param {number} start @param {number} end */
  constructor(start, end) {
    this.#ranges = [{ start, end }];
  }

  /** @param {number} size */
  fits(size) {
    return this.#ranges.some(({ start, end }) => end - start >= size);
  }

  /** Takes the lowest range that fits, which must exist, and returns its address. @param {number} size */
  take(size) {
    const index = this.#ranges.findIndex(({ start, end }) => end - start >= size);
    const range = this.#ranges[index];
    range.start += size;
    if (range.start === range.end) this.#ranges.splice(index, 1);
    return range.start - size;
  }

  /** @param {number} start @param {number} size */
  give(start, size) {
    const ranges = this.#ranges;
    let next = 0;
    for (let end = ranges.length; next < end; ) {
      const middle = (next + end) >>> 1;
      if (ranges[middle].start < start) next = middle + 1;
      else end = middle;
    }
    const joinsLast = ranges[next - 1]?.end === start;
    const joinsNext = ranges[next]?.start === start + size;
    ranges.splice(next - Number(joinsLast), Number(joinsLast) + Number(joinsNext), {
      start: joinsLast ? ranges[next - 1].start : start,
      end: joinsNext ? ranges[next].end : start + size,
    });
  }
}
