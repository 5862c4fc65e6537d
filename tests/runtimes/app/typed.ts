// Each line that expects an error fails to compile if the types have become `any`.
import { EmbagError, load, type Table } from 'embag';
import { Histogram } from 'embag/calibrate';
import { type QTensor, quantize } from 'embag/ops';
import { open, openIndex, type R2Binding, type RemoteTable, r2Reader } from 'embag/remote';
import { attach, buildIndex, type Index, loadIndex } from 'embag/search';
import { type Encoder, loadEncoder } from 'embag/text';

const table: Table = (await load('/films.safetensors')).table('films');
export const best: Int32Array = table.topK(table.bag([1, 2], { mode: 'mean' }), 10).ids;
// @ts-expect-error
table.bag([1], { mode: 'median' });

const remote: RemoteTable = (await open('/films.safetensors', { fetch })).table();
export const pooled: Float32Array = await remote.bag([1], { signal: AbortSignal.timeout(1000) });
// @ts-expect-error
remote.topK(pooled, 10);
export const remotely: Int32Array = (await (await openIndex('/index.safetensors')).topK(pooled, 10)).ids;
export const inR2 = (bucket: R2Binding) => open(r2Reader(bucket, 'films.safetensors'));
// @ts-expect-error
r2Reader('films', 'films.safetensors');

export const codes: QTensor = quantize(pooled, new Histogram().add(pooled).params());
// @ts-expect-error
quantize(pooled, {});
// @ts-expect-error
new Histogram().params({ method: 'best' });

const encoder: Encoder = await loadEncoder('/model/', { bits: 8 });
export const vectors: Float32Array = encoder.embed(['a', 'b']);
// @ts-expect-error
encoder.embed(7);

const index: Index = await loadIndex((await buildIndex(table, { bits: 2, metric: 'cosine' })).save(), { shared: true });
export const nearest: Int32Array = attach(index.share()).topK(vectors, 10, { probes: 4, rerank: table }).ids;
// @ts-expect-error
buildIndex(table, { bits: 16 });

export const isChanged = (error: unknown) => error instanceof EmbagError && error.code === 'EMBAG_CHANGED';
