// What embag uses of @huggingface/tokenizers. Its own declarations do not compile under nodenext, so package.json gives
// the package a second name, `#@huggingface/tokenizers`, with these types.
export class Tokenizer {
  constructor(tokenizerJson: object, config: object);
  normalizer: unknown;
  pre_tokenizer: unknown;
  model: unknown;
}
