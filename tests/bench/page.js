// How a workload in a page or a worker gets its peer and its files.

export const importOnnxRuntime = () => import('./peers/node_modules/onnxruntime-web/dist/ort.wasm.bundle.min.mjs');

export const fetchBytes = async (path) => new Uint8Array(await (await fetch(path)).arrayBuffer());

/** The engine of a page or a worker. */
export const BROWSER = {
  read: (path) => fetchBytes(`/${path}`),
  async openSessions(bytes) {
    const { env, InferenceSession, Tensor } = await importOnnxRuntime();
    env.wasm.numThreads = 1;
    return { 'onnxruntime-web': { session: await InferenceSession.create(bytes), Tensor } };
  },
};
