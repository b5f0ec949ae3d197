/**
 * Downloads an export's files, and makes sure that each is the one that the export wrote.
 *
 * index.html holds a copy of this script, so that it can say what is wrong with the others.
 */

/**
 * A file's bytes. If it cannot be had, the error names the file and the remedy.
 * @param {URL} address
 * @param {(bytes: Uint8Array) => boolean} isRight
 * @param {(count: number) => void} [onProgress] It is told how many bytes have arrived so far.
 */
export function download(address, isRight, onProgress) {
  /** @param {RequestCache} cache */
  const attempt = async (cache) => {
    const response = await fetch(address, { cache }).catch(() => {
      throw Error("the host does not answer. Check the connection.");
    });
    if (!response.ok) {
      throw Error(`the host gives error ${response.status}. Check that the whole folder is there.`);
    }
    const cutOff = Error("its download was cut off. Check the connection.");
    const bytes = await bodyOf(response, onProgress).catch(() => Promise.reject(cutOff));
    // Firefox may end a body early without an error.
    const isShort = bytes.length < Number(response.headers.get("Content-Length"));
    if (!isRight(bytes)) throw isShort ? cutOff : Error(whatIsWrongWith(bytes));
    const type = response.headers.get("Content-Type") ?? "no type";
    if (address.pathname.endsWith(".js") && !/(java|ecma)script/i.test(type)) {
      throw Error(`the host sends it as ${type}. Make it send .js files as text/javascript.`);
    }
    return bytes;
  };
  // First the host is asked whether the browser's copy is current. That copy may be the bad one,
  // so the second attempt replaces it.
  return attempt("no-cache")
    .catch(() => attempt("reload"))
    .catch((error) => {
      throw Error(`Cannot load ${address.pathname.split("/").at(-1)}: ${error.message}`);
    });
}

/** @type {(response: Response, onProgress?: (count: number) => void) => Promise<Uint8Array>} */
async function bodyOf(response, onProgress) {
  let count = 0;
  const counter = new TransformStream({
    transform(chunk, controller) {
      count += chunk.length;
      onProgress?.(count);
      controller.enqueue(chunk);
    },
  });
  return new Uint8Array(await new Response(response.body?.pipeThrough(counter)).arrayBuffer());
}

/** @param {Uint8Array} bytes What arrived in place of the right file. */
function whatIsWrongWith(bytes) {
  const start = new TextDecoder().decode(bytes.subarray(0, 100));
  if (start.startsWith("version https://git-lfs")) {
    return "the host has only a Git LFS pointer to it. Upload the file itself.";
  }
  if (/^\s*<(!|html|head|body|\?xml)/i.test(start)) {
    return "a web page came in its place. Check that the whole folder is there, and needs no login.";
  }
  return "it is damaged, or from another export. If that lasts, upload the whole folder again.";
}

/**
 * The checksum that Python's `zlib.crc32` gives. A browser's own hashes need HTTPS.
 * @param {Uint8Array} bytes
 */
export function crc32(bytes) {
  const table = Int32Array.from({ length: 256 }, (_, value) => {
    for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (value & 1 ? 0xedb88320 : 0);
    return value;
  });
  let crc = -1;
  for (let at = 0; at < bytes.length; at++) crc = table[(crc ^ bytes[at]) & 255] ^ (crc >>> 8);
  return ~crc >>> 0;
}
