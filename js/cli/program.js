// The commands and their flags. Each command's code is loaded only when it runs.
import { createRequire } from 'node:module';
import { Command, CommanderError, Option } from 'commander';
import { MAX_BUILT_LISTS } from '../../generated/search.js';
import { EmbagError } from '../errors.js';
import { MODES } from '../tables/formats.js';
import * as parse from './flags.js';
import { READABLE, READERS } from './formats/open.js';
import { asJson, printable } from './terminal.js';

/** @typedef {{ run: (...args: any[]) => Promise<any>, format: (result: any) => string[] }} CommandModule */

const INPUT_HELP = 'the file to read, or - for standard input';
const OUTPUT_HELP = 'the file to write; it appears whole or not at all';
const LABELS_HELP = 'a label for each row: lines, CSV, TSV, JSON, Parquet, .npy, or the name of an array in the input';
const METRICS = ['cosine', 'dot'];

/**
 * A flag that takes one of some words.
 * @param {string} flag
 * @param {readonly string[]} words
 * @param {string} help
 */
const choice = (flag, words, help) => new Option(flag, help).choices(words);

/**
 * An action that runs a command and prints its result.
 * @param {() => Promise<CommandModule>} loadCommand
 */
function action(loadCommand) {
  /** @this {Command} */
  return async function () {
    const { run, format } = await loadCommand();
    const result = await run(...this.processedArgs, this.opts());
    for (const note of result.notes ?? []) console.error(`note: ${printable(note)}`);
    console.log(this.opts().json ? asJson(result) : format(result).map(printable).join('\n'));
  };
}

/** @param {Command} command */
function addLabelFlags(command) {
  const orderHelp = "whether --labels follows the input's rows as they lie, or their own numbers";
  return command
    .option('--row-column <column>', "the column of --labels that gives each label's row, or none")
    .addOption(choice('--label-order <order>', ['file', 'number'], orderHelp))
    .option('--integer-labels', 'store labels that are text as 64-bit integers, if all of them are integers');
}

/** @param {Command} command */
function addReadingFlags(command) {
  return command
    .optionsGroup('Reading the input (each is worked out from the file unless given):')
    .addOption(choice('--format <name>', Object.keys(READERS), "the input's format"))
    .option('--delimiter <character>', 'what separates columns: a character, tab or space', parse.delimiter)
    .addOption(choice('--decimal <mark>', ['.', ','], 'the decimal mark'))
    .option('--skip-lines <count>', 'lines to ignore at the start', parse.integerFrom(0))
    .option('--header', 'the first row names the columns')
    .option('--no-header', 'the first row is data')
    .addOption(choice('--first-column <kind>', ['labels', 'values'], 'what the first column holds'))
    .option('--label-column <column>', 'the column of labels, by its name or its number from 1')
    .option('--value-columns <columns>', 'the vector, by names or numbers from 1: embedding, or 3-102', parse.columns)
    .option('--transpose', 'each column is a vector')
    .option('--no-transpose', 'each row is a vector')
    .option('--json-key <key>', 'the key under which a JSON file has its rows: data.items')
    .optionsGroup('Options:')
    .option('--encoding <name>', 'of text and labels, such as latin1 or utf-16le (default: utf-8)', parse.encoding)
    .option('--threads <count>', 'how many cores to use (default: all, up to 8)', parse.integerFrom(1, 256));
}

/** @param {Command} program */
function addQuantize(program) {
  const command = program
    .command('quantize')
    .summary('pack the tables of a file into an embag file')
    .description(`Packs the tables of a file into an embag file. Reads ${READABLE}, gzipped or not.`)
    .argument('<input>', INPUT_HELP)
    .requiredOption('-o, --output <file>', OUTPUT_HELP)
    .optionsGroup('What to pack:')
    .option('--tables <names>', "the tensors to quantize: a,b or the JSON of load's `tables` option", parse.tables)
    .option('--drop-others', "leave out the input's other tensors, which are otherwise copied")
    .option('--name <name>', 'what to call the table, if there is only one')
    .option('--labels <[table=]file>', LABELS_HELP, parse.repeated);
  addLabelFlags(command)
    .optionsGroup('How to pack it:')
    .option('--bits <bits>', '8, 4 or 2, or 16 or 32 for plain floats (default: 8)', parse.bits)
    .addOption(
      new Option('--max-error <error>', 'give each table the fewest bits that keep its error within this: 0.02 or 2%')
        .argParser(parse.share)
        .conflicts(['bits', 'maxSize']),
    )
    .addOption(
      new Option('--max-size <size>', 'give tables the bits with the least error in a file this large: 25MB or 1GiB')
        .argParser(parse.size)
        .conflicts('bits'),
    )
    .addOption(
      choice('--range <range>', ['minmax', 'mse'], "minmax (the default) gives PyTorch's bytes, mse less error"),
    )
    .addOption(choice('--pooling <mode>', MODES, "the tables' default pooling (default: sum)"));
  return addReadingFlags(command)
    .option('--no-recall', 'do not measure how well each table can be searched, which saves time')
    .addHelpText(
      'after',
      `
The error of a table is relative: ‖original − unpacked‖ / ‖original‖ over all its values.
Its recall is how much of their true top ten some of its rows still find, each searching the whole table.

Examples:
  embag quantize glove.6B.100d.txt -o glove.safetensors --bits 4 --range mse
  embag quantize items.npy -o items.safetensors --labels titles.txt --max-error 2%
  embag quantize model.safetensors -o words.safetensors --tables wte.weight --drop-others`,
    )
    .action(action(() => import('./commands/quantize.js')));
}

/** @param {Command} program */
function addIndex(program) {
  const command = program
    .command('index')
    .summary('build a search index from a table')
    .description(
      "Builds an index for embag/search's loadIndex from one table of any file that quantize reads. " +
        'It groups the rows into lists, of which a search scans only a few.',
    )
    .argument('<input>', INPUT_HELP)
    .requiredOption('-o, --output <file>', OUTPUT_HELP)
    .optionsGroup('What to index:')
    .option('--table <name>', 'the table to index, if there are several', parse.table)
    .option('--labels <file>', LABELS_HELP);
  addLabelFlags(command)
    .optionsGroup('How to index it:')
    .option('--bits <bits>', '8, 4 or 2 (default: 4)', parse.indexBits)
    .addOption(choice('--metric <metric>', METRICS, 'the score that searches will rank by (default: dot)'))
    .option(
      '--lists <count>',
      'how many lists to group the rows into (default: by the number of rows)',
      parse.integerFrom(1, MAX_BUILT_LISTS),
    )
    .option('--remote', "lay the file out for embag/remote's openIndex: fewer reads, at about twice the size")
    .option(
      '--queries <file>',
      'typical queries to measure recall with: a file, or the name of a table in the input (default: some of the rows)',
    );
  return addReadingFlags(command)
    .addHelpText(
      'after',
      `
It prints the recall and the time of a search at a few values of probes, the number of lists that it scans.
Recall is how much of the true top ten a search finds.

Examples:
  embag index sentences.npy -o sentences.index.safetensors --metric cosine --labels urls.txt
  embag index factors.npz -o items.index.safetensors --table items --queries users`,
    )
    .action(action(() => import('./commands/index.js')));
}

/** @param {Command} program */
function addInspect(program) {
  const command = program
    .command('inspect')
    .summary("list a file's tables, tensors and metadata")
    .description(
      'Lists the tables, other tensors and metadata of an embag file, an index, or any file that quantize reads.',
    )
    .argument('<file>', INPUT_HELP);
  return addReadingFlags(command).action(action(() => import('./commands/inspect.js')));
}

/** @param {Command} program */
function addSimilar(program) {
  return program
    .command('similar')
    .summary('list the rows nearest to some labels')
    .description(
      "Lists the rows of an embag file or an index that are nearest to the mean of these labels' rows, best first.",
    )
    .argument('<file>', 'an embag file or an index')
    .argument('<labels...>', 'labels, or ids if the table has no labels; put -- before one that starts with a dash')
    .option('--table <name>', 'the table to search, if there are several')
    .option('-k, --count <count>', 'how many rows to list (default: 10)', parse.integerFrom(1))
    .addOption(choice('--metric <metric>', METRICS, "the score (default: cosine, or an index's own)"))
    .option(
      '--probes <count>',
      'how many lists of an index to scan (default: as many as the query needs)',
      parse.integerFrom(1),
    )
    .option('--ids', 'take ids, though the table has labels')
    .addHelpText('after', '\nExample:\n  embag similar glove.safetensors paris rome -k 5')
    .action(action(() => import('./commands/similar.js')));
}

/**
 * Runs a command line, and returns its exit status.
 * @param {string[]} args
 */
export async function runProgram(args) {
  const program = new Command('embag')
    .description('Makes and examines files of quantized embedding tables, and search indexes.')
    .version(createRequire(import.meta.url)('../../package.json').version)
    .configureOutput({ outputError: (text, write) => write(`${printable(text.trimEnd().replace('\n(', ' ('))}\n`) })
    .exitOverride();
  for (const add of [addQuantize, addIndex, addInspect, addSimilar])
    add(program).option('--json', 'print the result as JSON');

  try {
    await program.parseAsync(args, { from: 'user' });
    return 0;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode && 2;
    if (!(error instanceof EmbagError)) throw error;
    console.error(`error: ${printable(error.message)}`);
    return 1;
  }
}
