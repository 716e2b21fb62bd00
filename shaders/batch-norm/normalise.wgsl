// Batch norm, pass 3: normalises, then adds a residual and applies ReLU where those were fused in.
// x, y: [rows, channels]

#include "lib/thread.wgsl"
#include "lib/value.wgsl"
#include "lib/epilogue.wgsl"
#include "batch-norm/channel.wgsl"

struct Params {
  length: i32,
  channels: i32,
  stride: i32,
}

#input x
#output y

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(thread: Thread) {
  let first = threadIndex(thread) * LANES;
  if (first >= p.stride) { return; }
  let channel = channelAt(divide(first, p.channels).y);
  for (var i = first; i < p.length; i += p.stride) {
    storeY(i, epilogue(affine(standardise(loadX(i), channel), channel), ChannelTerms(), i));
  }
}
