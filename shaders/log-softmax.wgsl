// The logarithm of softmax(x · scale), forward and backward, with one thread for each sample.
//   y = x · scale − log Σ exp(x · scale)        dx = (dy − exp(y) · Σ dy) · scale
// x, y, dx, dy: [batch, classes]

#include "lib/thread.wgsl"

struct Params {
  batch: i32,
  classes: i32,
  scale: f32,  // 1 / temperature
}

#if backward
#input y
#input dy
#output dx
#else
#input x
#output y
#end

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(thread: Thread) {
  let sample = threadIndex(thread);
  if (sample >= p.batch) { return; }
  let first = sample * p.classes;
  let end = first + p.classes;
  var total = 0.0;
#if backward
  for (var i = first; i < end; i++) {
    total += loadDy(i);
  }
  for (var i = first; i < end; i++) {
    storeDx(i, (loadDy(i) - exp(loadY(i)) * total) * p.scale);
  }
#else
  var largest = loadX(first);
  for (var i = first + 1; i < end; i++) {
    largest = max(largest, loadX(i));
  }
  for (var i = first; i < end; i++) {
    total += exp((loadX(i) - largest) * p.scale);
  }
  for (var i = first; i < end; i++) {
    storeY(i, (loadX(i) - largest) * p.scale - log(total));
  }
#end
}
