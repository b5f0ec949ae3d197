/** The types of onnxruntime.js, which is onnxruntime-web's build for WebAssembly. */

export * from "onnxruntime-common";
