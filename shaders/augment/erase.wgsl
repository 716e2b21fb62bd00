// Normalises images, and zeroes a box in each: Zhong et al., "Random Erasing Data Augmentation" (2020).
// x, y: [batch, height, width, channels]    boxes: [batch, 4], top, left, height and width

#include "lib/thread.wgsl"

struct Params {
  batch: i32,
  height: i32,
  width: i32,
  channels: i32,
}

#input x
#input boxes
#input mean
#input deviation
#output y

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(thread: Thread) {
  let i = threadIndex(thread);
  let channel = divide(i, p.channels);
  let sample = divide(channel.x, p.height * p.width);
  if (sample.x >= p.batch) { return; }
  let box = sample.x * 4;
  let offset = vec2u(divide(sample.y, p.width)) - vec2u(loadBoxes(box), loadBoxes(box + 1));
  let erased = all(offset < vec2u(loadBoxes(box + 2), loadBoxes(box + 3)));
  storeY(i, select((loadX(i) - loadMean(channel.y)) / loadDeviation(channel.y), 0, erased));
}
