/** The network, run by onnxruntime-web in WebAssembly. */

import { env, InferenceSession, Tensor } from "./onnxruntime.js";

/** @import { Step } from "./types.js" */

/** The encoder, and one step of the decoder: of the forward models, or of the backward ones. */
export class Engine {
  /**
   * @param {Record<string, Uint8Array>} files The contents of each binary file of the export.
   * @param {"" | "backward_"} prefix
   */
  static async create(files, prefix) {
    env.wasm.wasmBinary = files["onnxruntime.wasm"];
    env.wasm.numThreads = 1; // More would need headers that a plain file host does not send.
    const options = { externalData: [{ path: "weights.bin", data: files["weights.bin"] }] };
    return new Engine(
      await InferenceSession.create(files[`${prefix}encode.onnx`], options),
      await InferenceSession.create(files[`${prefix}step.onnx`], options),
    );
  }

  /**
   * @param {InferenceSession} encoder
   * @param {InferenceSession} decoder
   */
  constructor(encoder, decoder) {
    this.encoder = encoder;
    this.decoder = decoder;
  }

  /**
   * Encodes a source, and gives the step function of its search, which keeps the decoder's state.
   * @param {number[]} ids They end in eos.
   * @param {number} sos
   * @returns {Promise<Step>}
   */
  async start(ids, sos) {
    const tensors = {
      ...(await run(this.encoder, { ids: new Tensor("int32", ids, [1, ids.length]) })),
    };
    const stateNames = Object.keys(tensors).filter((name) => name.startsWith("state"));
    return async (prefixes) => {
      // Each prefix reads its last token, and takes its parent's state.
      const tokens = prefixes.map((prefix) => prefix.ids.at(-1) ?? sos);
      const parents = prefixes.map((prefix) => prefix.parent);
      for (const name of stateNames) tensors[name] = takeRows(tensors[name], parents);
      const outputs = await run(this.decoder, { ...tensors, token: new Tensor("int32", tokens) });
      for (const name of stateNames) tensors[name] = outputs[`next_${name}`];
      return {
        logProbs: rowsOf(outputs.log_probs),
        attention: outputs.attention ? rowsOf(outputs.attention) : [],
      };
    };
  }
}

/** @type {Promise<unknown>} */
let lastRun = Promise.resolve();

/**
 * The runtime's sessions share one stack, so a run waits for the one before it to end.
 * @param {InferenceSession} session
 * @param {Record<string, Tensor>} inputs
 */
function run(session, inputs) {
  const outputs = lastRun.then(() => session.run(inputs));
  lastRun = outputs.catch(() => {});
  return outputs;
}

/** @param {Tensor} tensor */
function rowsOf({ data, dims: [count] }) {
  const numbers = /** @type {Float32Array} */ (data);
  const size = numbers.length / count;
  return Array.from({ length: count }, (_, row) => numbers.subarray(row * size, (row + 1) * size));
}

/** @type {(tensor: Tensor, places: number[]) => Tensor} */
function takeRows(tensor, places) {
  const rows = rowsOf(tensor);
  const numbers = places.flatMap((place) => [...rows[place]]);
  return new Tensor(tensor.type, numbers, [places.length, ...tensor.dims.slice(1)]);
}
