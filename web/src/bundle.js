// Reads the data that src/report/page/ put in the file.

/**
 * @typedef {"peak" | "end" | "allocated" | "temporary" | "resident" | "cpu" | "wall" | "native-cpu"} View
 *
 * @typedef {object} Run
 * @property {string} name
 * @property {"sample" | "count" | "exact"} level
 * @property {number} sampleBytes
 * @property {number} startUnixMs
 * @property {number} pid Of the first process.
 * @property {number} processCount
 * @property {number} peakResidentBytes
 * @property {number} limitBytes
 * @property {number} oomKills
 * @property {boolean} isComplete
 * @property {boolean} wasAttached
 * @property {number} latestNs That may be selected.
 * @property {number} tickCount
 * @property {string} [killings]
 * @property {Partial<Record<View, string>>} lacks Why a view cannot be shown.
 * @property {number} warningCount
 * @property {string[]} warnings
 *
 * @typedef {{ timeNs: number, bytes: number, fullness: number, untouchedBytes: number, parts: number[] }} Explanation
 * @typedef {{ label: number, caller: number, bytes: number, rate: string, tag?: string, history: number[] }} Leak
 * @typedef {{ label: number, blocks: string, remark?: string, saving?: string }} Details Of one line.
 *
 * @typedef {object} Holder
 * @property {string} name
 * @property {number} bytes
 * @property {number} count
 * @property {{ name: string, bytes: number, count: number }[]} types
 * @property {[label: number, bytes: number][]} lines
 * @property {[cell: number, bytes: number][]} stacks
 * @property {Holder[]} parts
 *
 * @typedef {object} Snapshot
 * @property {number} pid Of the scope that it is shown for.
 * @property {View} view
 * @property {string} headline
 * @property {number} bytes
 * @property {string[]} notes
 * @property {number} count Of all its holders.
 * @property {Holder[]} holders
 *
 * @typedef {object} Scope The whole tree, or one process.
 * @property {number} pid
 * @property {string} command
 * @property {string} ending
 * @property {string} shortEnding
 * @property {boolean} hasFailed
 * @property {number} startNs
 * @property {number} endNs
 * @property {number} peakBytes
 * @property {number} peakNs
 * @property {number} peakResidentBytes
 * @property {Partial<Record<View, number>>} [errors] In a very large capture, a process lacks these eight.
 * @property {number} [earlierBytes]
 * @property {Partial<Record<View, Details[]>>} [details]
 * @property {string[]} [notes]
 * @property {string[]} [endNotes] In place of the others, in the view of the end.
 * @property {{ name: string, timeNs: number, bytes: number }[]} [stages]
 * @property {number} [residentNs] The moment of the resident view, where that is not the fullest explanation's.
 * @property {{ verdicts: string[], notes: string[], isAlarming: boolean, count: number, sites: Leak[] }} [leaks]
 * @property {Explanation} [fullest]
 * @property {Explanation[]} explanations
 * @property {{ power: number, bytes: number, count: number }[]} sizes
 *
 * @typedef {object} Facts
 * @property {string} version
 * @property {Run} run
 * @property {Run} [base]
 * @property {Partial<Omit<import("./state.js").State, "tags">> & { tags: string[] }} first
 * @property {string[]} tasks
 * @property {string[]} tags Each is key=value.
 * @property {string[]} tagSets Each is numbers of tags, from 1, with commas between. The innermost is the last.
 * @property {string[]} threads
 * @property {boolean} foldsThreads
 * @property {string[]} allocators
 * @property {string[]} parts
 * @property {Scope[]} scopes
 */

/** Named runs of bytes. Each is decoded when it is first asked for. */
export class Bundle {
  /** @type {Map<string, Uint8Array>} */
  #runs = new Map();
  /** @type {Map<string, Float64Array>} */
  #decoded = new Map();

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    let next = 0;
    const takeRun = () => {
      let length = 0;
      for (let scale = 1, byte = 128; byte >= 128; scale *= 128) {
        byte = bytes[next++];
        length += (byte & 127) * scale;
      }
      return bytes.subarray(next, (next += length));
    };
    while (next < bytes.length) this.#runs.set(new TextDecoder().decode(takeRun()), takeRun());
  }

  /** @param {string} name */
  has(name) {
    return this.#runs.has(name);
  }

  /** @param {string} name */
  text(name) {
    return new TextDecoder().decode(this.#runs.get(name));
  }

  /** @param {string} name */
  numbers(name) {
    return this.#decode(name, false);
  }

  /**
   * Numbers that were each stored minus the one before.
   * @param {string} name
   */
  steps(name) {
    return this.#decode(name, true);
  }

  /**
   * @param {string} name
   * @param {boolean} areSteps
   */
  #decode(name, areSteps) {
    let numbers = this.#decoded.get(name);
    if (!numbers) this.#decoded.set(name, (numbers = decodeSigned(this.#runs.get(name) ?? new Uint8Array(), areSteps)));
    return numbers;
  }
}

/**
 * Bit operators stop at 32 bits, so this multiplies instead.
 * @param {Uint8Array} bytes Zigzag LEB128.
 * @param {boolean} areSteps
 */
function decodeSigned(bytes, areSteps) {
  let count = 0;
  for (let next = 0; next < bytes.length; next++) if (bytes[next] < 128) count++;
  const numbers = new Float64Array(count);
  for (let index = 0, next = 0, last = 0; index < count; index++) {
    let byte = bytes[next++];
    const isNegative = byte & 1;
    let size = (byte & 127) >> 1;
    for (let scale = 64; byte >= 128; scale *= 128) {
      byte = bytes[next++];
      size += (byte & 127) * scale;
    }
    numbers[index] = last = (isNegative ? -size - 1 : size) + (areSteps ? last : 0);
  }
  return numbers;
}

/** @param {string} base64 */
export async function unpack(base64) {
  const binary = atob(base64);
  const packed = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) packed[index] = binary.charCodeAt(index);
  const stream = new Response(packed).body?.pipeThrough(new DecompressionStream("gzip"));
  return new Bundle(new Uint8Array(await new Response(stream).arrayBuffer()));
}
