// Replaces each value with the mean of its group of neighbouring channels.
// x, y: [batch, channels]

#include "lib/thread.wgsl"

struct Params {
  length: i32,
  groupSize: i32,
}

#input x
#output y

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(thread: Thread) {
  let first = threadIndex(thread) * p.groupSize;
  if (first >= p.length) { return; }
  var total = 0.0;
  for (var i = first; i < first + p.groupSize; i++) {
    total += loadX(i);
  }
  for (var i = first; i < first + p.groupSize; i++) {
    storeY(i, total / f32(p.groupSize));
  }
}
