// Batch norm backward, pass 3: dx = γ / deviation · (dz − mean(dz) − x̂ · mean(dz · x̂)).
// x, dy, dx: [rows, channels]

#include "lib/thread.wgsl"
#include "lib/value.wgsl"
#include "batch-norm/channel.wgsl"

struct Params {
  length: i32,
  channels: i32,
  stride: i32,
  count: f32,
}

#input x
#input dy
#input dGamma
#input dBeta
#output dx

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(thread: Thread) {
  let first = threadIndex(thread) * LANES;
  if (first >= p.stride) { return; }
  let c = divide(first, p.channels).y;
  let channel = channelAt(c);
  let gain = channel.gamma * channel.inverseDeviation;
  let meanDz = loadDBeta(c) / p.count;
  let meanDzXHat = loadDGamma(c) / p.count;

  for (var i = first; i < p.length; i += p.stride) {
    let xHat = standardise(loadX(i), channel);
    var dz = loadDy(i);
#if mask == recomputed
    dz = throughRelu(dz, affine(xHat, channel));
#end
    storeDx(i, gain * (dz - meanDz - xHat * meanDzXHat));
  }
}
