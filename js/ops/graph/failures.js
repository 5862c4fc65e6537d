// Puts a failed run into words: which input, key and position, as far as the value is still one of the request's.
import { Status } from '../../../generated/bridge.js';
import { Kernel, MOST_LIST_VALUES } from '../../../generated/ops.js';
import { EmbagError, inContext, showList } from '../../errors.js';
import { explainBound } from '../../models/collection.js';
import { explainBags } from '../../tables/kernels.js';
import { countOf } from '../tensors.js';
import { unreshaped, withAncestors } from './node.js';
import { wrongElement } from './values.js';

/** @import { Input } from '../../tables/arrays.js' */
/** @import { Failure } from '../program.js' */
/** @import { Node } from './node.js' */
/** @import { Request } from './request.js' */

/** @param {Node} node */
const titleOf = ({ owner }) => owner.replace(/^compile/, 'run');

/** @param {Node} node */
function originOf(node) {
  const names = [...withAncestors([node])].filter(({ op }) => op === 'input').map(({ name }) => name);
  return names.length > 0 ? `, computed from ${names.length > 1 ? 'inputs' : 'input'} ${showList(names)},` : '';
}

/** @param {Failure} failure @param {Request} request */
function explainList(failure, { sources }) {
  const { bags, subject, keys, listSubject } = sources[Number(failure.list?.source)];
  if (failure.status === Status.TOO_LONG) {
    const problem = `sample ${failure.first} has ${failure.value} ids; the limit is ${MOST_LIST_VALUES}`;
    return new EmbagError('EMBAG_LIMIT', `${listSubject ?? subject}: ${problem}`);
  }
  if (!keys) return inContext(subject, explainBags(failure, bags, 0));
  return inContext(subject.slice(0, subject.lastIndexOf(', key "')), explainBound(failure, { keys, bags }));
}

/**
 * A value that a node refused.
 * @param {Failure} failure
 * @param {Request} request
 * @param {Node} operand
 * @param {string} role
 * @param {string} expected
 */
function explainOperand({ status, first, index, value, listFirst }, { arrays, sources }, operand, role, expected) {
  const code = status === Status.BAD_ID ? 'EMBAG_ID' : 'EMBAG_NOT_FINITE';
  const source = unreshaped(operand);
  const count = countOf(source.shape);
  const isList = source.list !== undefined;
  const position = isList
    ? listFirst(Number(source.list)) + index
    : source.isShared
      ? index % count
      : first * count + index;
  if (source.op === 'input') return wrongElement(arrays[source.array], position, expected, code);
  if (source.op === 'key') {
    const { bags, subject } = sources[Number(source.list)];
    return inContext(
      subject,
      wrongElement(/** @type {Input} */ (code === 'EMBAG_ID' ? bags.ids : bags.weights), position, expected, code),
    );
  }
  const place = isList
    ? `at position ${position}`
    : `in sample ${Math.floor(position / count)}${count > 1 ? `, at position ${position % count}` : ''}`;
  const got = code === 'EMBAG_ID' ? `, got ${value}` : ', got another';
  return new EmbagError(code, `${role}${originOf(source)} must be ${expected}${got} ${place}`, { position });
}

/** @param {Failure} failure @param {Request} request */
export function explainFailure(failure, request) {
  const { step, status } = failure;
  if (!step) return explainList(failure, request);
  const { node } = /** @type {{ node: Node }} */ (/** @type {unknown} */ (step));
  const title = titleOf(node);
  if (step.kernel === Kernel.READ) return explainOperand(failure, request, node, '', 'a number');
  if (step.kernel === Kernel.TAKE || step.kernel === Kernel.SCATTER) {
    const size = node.inputs[0].shape[node.axis];
    return explainOperand(failure, request, node.inputs[1], `${title}: each index`, `an integer from 0 to ${size - 1}`);
  }
  if (status === Status.BAD_ID) {
    const { rows } = node.table;
    const expected = `an integer from 0 to ${rows - 1} (${node.tableTitle} has ${rows} rows)`;
    return explainOperand(failure, request, node.inputs[0], `${title}: each id`, expected);
  }
  if (step.kernel === Kernel.LOOK_UP) {
    return explainOperand(
      failure,
      request,
      node.inputs[node.inputs.length - 1],
      `${title}: each weight`,
      'a finite float32',
    );
  }
  if (status === Status.DIVIDES_BY_ZERO) {
    return new EmbagError('EMBAG_ARGUMENT', `${title}: a divisor${originOf(node.inputs[1])} is 0`);
  }
  return new EmbagError('EMBAG_NOT_FINITE', `${title}: its input${originOf(node)} is not finite`);
}
