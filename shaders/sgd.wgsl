// Stochastic gradient descent over a whole arena, with torch.optim.SGD's arithmetic.

#include "lib/thread.wgsl"

struct Params {
  length: i32,
  stride: i32,
  momentum: f32,
  weightDecay: f32,
}

#input rates
#input gradients
#output weights
#if momentum
#output velocity
#end

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(thread: Thread) {
  let first = threadIndex(thread) * 4;
  if (first >= p.stride) { return; }
  let learningRate = loadRates(0).x;
  for (var i = first; i < p.length; i += p.stride) {
    let weight = loadWeights(i);
    var direction = loadGradients(i) + p.weightDecay * weight;
#if momentum
    let velocity = p.momentum * loadVelocity(i) + direction;
    storeVelocity(i, velocity);
#if nesterov
    direction += p.momentum * velocity;
#else
    direction = velocity;
#end
#end
    storeWeights(i, weight - learningRate * direction);
  }
}
