// SPDX-License-Identifier: Apache-2.0
// Run a komatrain bundle with onnxruntime-web. Copy this file into your app.

const ROWS_AT_ONCE = 2048; // a long strip is more than a canvas can hold

// The fields of a protobuf message that hold bytes, as [number, bytes]. ONNX has only these and whole numbers here.
function* fieldsOf(bytes) {
  let at = 0;
  const number = () => {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = bytes[at++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  };
  while (at < bytes.length) {
    const tag = number();
    const size = number();
    if (tag % 8 === 2) yield [tag >> 3, bytes.subarray(at, (at += size))];
  }
}

// onnxruntime-web doesn't give a model's metadata, which is field 14 of its file.
export function metadataOf(bytes) {
  const texts = (entry) => Array.from(fieldsOf(entry), ([, text]) => new TextDecoder().decode(text));
  return Object.fromEntries([...fieldsOf(bytes)].filter(([field]) => field === 14).map(([, entry]) => texts(entry)));
}

// An image file, upright. Colour profiles are ignored, as they were in training.
export function decoded(blob) {
  return createImageBitmap(blob, { imageOrientation: "from-image", colorSpaceConversion: "none" });
}

// The bundle's input, from an ImageBitmap or a canvas: RGB, with any transparency on white.
export function asPage(image) {
  const { width, height } = image;
  const data = new Uint8Array(width * height * 3);
  const canvas = new OffscreenCanvas(width, Math.min(height, ROWS_AT_ONCE));
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.fillStyle = "white";
  for (let top = 0, to = 0; top < height; top += ROWS_AT_ONCE) {
    context.fillRect(0, 0, canvas.width, canvas.height);
    context.drawImage(image, 0, -top);
    const rgba = context.getImageData(0, 0, width, Math.min(ROWS_AT_ONCE, height - top)).data;
    for (let from = 0; from < rgba.length; from += 4) {
      data[to++] = rgba[from];
      data[to++] = rgba[from + 1];
      data[to++] = rgba[from + 2];
    }
  }
  return { data, width, height };
}

// `ort` is the onnxruntime-web module, and `file` the bundle's bytes.
export async function loadBundle(ort, file) {
  const bytes = new Uint8Array(file);
  const metadata = metadataOf(bytes);
  if (!metadata["komatrain-bundle"]) throw new Error("This file is no komatrain bundle, or only a part of one.");
  const session = await ort.InferenceSession.create(bytes);
  const names = JSON.parse(metadata.labels);

  // By label, and then in reading order. `box` and `crop` are x0, y0, x1, y1 in the page's pixels.
  async function regions({ data, width, height }, rtl = false) {
    const { boxes, crops, scores, labels, order } = await session.run({
      page: new ort.Tensor("uint8", data, [height, width, 3]),
      rtl: new ort.Tensor("float32", [rtl ? 1 : 0], [1]),
    });
    return Array.from(scores.data, (score, row) => ({
      label: names[labels.data[row]],
      order: order.data[row],
      score,
      box: Array.from(boxes.data.subarray(4 * row, 4 * row + 4)),
      crop: Array.from(crops.data.subarray(4 * row, 4 * row + 4)),
    }));
  }
  return { labels: names, licence: metadata.license, regions };
}
